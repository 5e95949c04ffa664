// Leaves out the frames in which an interpreter only runs its script.
#pragma once

#include "profile/model.h"

namespace locus::query {

// A frame of a language other than Java, whose frames are never mixed with an interpreter's.
bool is_script_frame(const profile::Profile& profile, const profile::Location& location);

// Gives samples with script frames stacks without the dispatch frames. It only adds nodes.
void hide_dispatch_frames(profile::Profile& profile, std::span<profile::Sample> samples);

}  // namespace locus::query
