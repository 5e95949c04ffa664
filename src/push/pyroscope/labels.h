// Names and labels as Pyroscope takes them. It makes a series of each set of labels, and by default allows
// a tenant 5,000, so there is no label for a PID or a thread.
#pragma once

#include "base/result.h"
#include "profile/model.h"

namespace locus::push {

// With all but ASCII letters and digits turned into underscores.
std::string plain_name(std::string_view text);
// Valid UTF-8, cut to the server's limit.
std::string label_value(std::string_view text);

// service_name, host, the recording's labels and `added`; of two with one key, the later holds.
std::vector<profile::Label> recording_labels(const profile::Recording& recording,
                                             const std::vector<profile::Label>& added, const Warn& warn);
std::string process_label(const profile::Process& process);

}  // namespace locus::push
