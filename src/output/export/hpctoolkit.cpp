// An HPCToolkit measurement directory: a version 4 .hpcrun file for each thread. Such a file is six
// big-endian sections and a footer that gives their bounds.
#include <fcntl.h>

#include <algorithm>
#include <bit>
#include <map>

#include "base/output_file.h"
#include "base/text.h"
#include "output/export/exports.h"
#include "output/export/hpctoolkit_kernel.h"
#include "output/exported_code.h"
#include "output/interner.h"
#include "query/tally.h"

namespace locus::output {
namespace {

// Load module 0 stands for no code. Its addresses are eight letters that say what a node is.
consteval uint64_t eight_letters(std::string_view letters) {
  uint64_t value = 0;
  for (const char letter : letters) value = value << 8U | static_cast<uint8_t>(letter);
  return value;
}

struct HpcrunIdentity {
  std::string program;
  std::string program_path;
  uint32_t host = 0;
  uint32_t rank = 0;
  uint32_t thread = 0;
  int32_t pid = 0;
};

class HpcrunFile {
 public:
  HpcrunFile(const profile::Profile& profile, const std::vector<query::Metric>& metrics)
      : profile_(profile), metrics_(metrics) {
    nodes_({0, 0, eight_letters("^Primary")});
  }

  // `fence` is the node below the root that says how the stack begins.
  void add(size_t metric, uint64_t fence, const query::StackAmount& stack) {
    std::vector<profile::LocationId> frames;
    for (profile::StackId at = stack.stack; at != profile::kNone; at = profile_.stacks[at].caller)
      frames.push_back(profile_.stacks[at].location);
    uint32_t node = node_id(nodes_({node_id(0), 0, fence}));
    for (; !frames.empty(); frames.pop_back()) node = child(node, profile_.locations[frames.back()]);
    amounts_[{node, metric}] += stack.amount;
  }

  Result<std::string> encode(const HpcrunIdentity& who) {
    constexpr size_t kMaxModules = 65000;  // the highest IDs have meanings of their own
    if (modules_.values().size() > kMaxModules || metrics_.size() > UINT16_MAX / 2) {
      return fail("thread {} of process {} has more images or events than an .hpcrun file can hold",
                  who.thread, who.pid);
    }
    std::vector<uint64_t> bounds;
    for (const auto section : {&HpcrunFile::header, &HpcrunFile::load_map, &HpcrunFile::tree,
                               &HpcrunFile::metrics, &HpcrunFile::identifier_kinds, &HpcrunFile::values}) {
      bounds.push_back(bytes_.size());
      (this->*section)(who);
      bounds.push_back(bytes_.size());
    }
    bounds.push_back(bytes_.size());
    for (const uint64_t bound : bounds) put<8>(bound);
    bytes_ += "HPCRUNsm";
    return std::move(bytes_);
  }

 private:
  // Parent, load module and address.
  using Node = std::tuple<uint32_t, uint32_t, uint64_t>;
  enum IdentifierKind : uint16_t { kNode = 1, kRank = 2, kThread = 3 };

  // The lowest bit of an ID is a flag for traces.
  static uint32_t node_id(uint32_t index) { return (index + 1) * 2; }

  uint32_t child(uint32_t parent, const profile::Location& location) {
    if (location.image == profile::kNone) return node_id(nodes_({parent, 0, eight_letters("*Unnorm ")}));
    const profile::Image& image = profile_.images[location.image];
    const std::optional<Vma> vma = to_vma(image.segments, lookup_offset(location));
    // An offset must not be looked up in the file as if it were an address.
    const std::string name =
        kernel_load_module(profile_, location.image)
            .value_or(vma || image.path.starts_with('[') ? image.path
                                                         : fmt::format("[offsets in {}]", image.path));
    return node_id(nodes_({parent, modules_(name) + 1, address_in_load_module(profile_, location)}));
  }

  template <unsigned kSize>
  void put(uint64_t value) {
    for (unsigned byte = kSize; byte-- > 0;) bytes_ += static_cast<char>(value >> (byte * 8));
  }
  void put_text(std::string_view raw) {
    const std::string text = printable(raw);
    put<4>(text.size());
    bytes_ += text;
  }

  void header(const HpcrunIdentity& who) {
    const std::vector<std::pair<std::string_view, std::string>> pairs = {
        {"program-name", who.program},
        {"program-path", who.program_path},
        {"mpi-rank", std::to_string(who.rank)},
        {"thread-id", std::to_string(who.thread)},
        {"host-id", fmt::format("{:x}", who.host)},
        {"process-id", std::to_string(who.pid)}};
    bytes_ += "HPCRUN-profile____04.00b";
    put<4>(pairs.size());
    for (const auto& [name, value] : pairs) {
      put_text(name);
      put_text(value);
    }
  }

  void load_map(const HpcrunIdentity&) {
    constexpr uint64_t kAnalyze = 1;
    put<4>(modules_.values().size());
    uint32_t id = 0;
    for (const std::string& name : modules_.values()) {
      put<2>(++id);
      put_text(name);
      put<8>(name.starts_with('[') ? 0 : kAnalyze);
    }
  }

  void tree(const HpcrunIdentity&) {
    constexpr uint8_t kUnwound = 1;
    put<8>(nodes_.values().size());
    uint32_t index = 0;
    for (const auto& [parent, module, address] : nodes_.values()) {
      put<4>(node_id(index++));
      put<4>(parent);
      put<2>(module);
      put<8>(address);
      put<1>(kUnwound);
    }
  }

  void describe_metric(const std::string& name, std::string_view description, bool is_real) {
    put_text(name);
    put_text(description);
    // Raw; neither inclusive nor exclusive; its number format; no partner; shown, with percentages.
    bytes_ += {1, 0, static_cast<char>(is_real ? 2 : 1), 0, 0, 0, 1, 1};
    put<8>(0);
    put<8>(1);                           // the period that values are multiplied by
    put_text("");                        // formula
    put_text("");                        // format
    bytes_.append(2 + 2 + 8 + 8, '\0');  // how hpcrun sampled
  }

  void metrics(const HpcrunIdentity&) {
    put<4>(metrics_.size() * 2);
    for (const query::Metric& metric : metrics_) {
      describe_metric(metric.name + (metric.is_time() ? " (sec)" : ""), "The summed periods of the samples",
                      metric.is_time());
      describe_metric(metric.name + " (samples)", "The number of samples", false);
    }
  }

  void identifier_kinds(const HpcrunIdentity&) {
    constexpr std::array<std::string_view, 4> kNames = {"SUMMARY", "NODE", "RANK", "THREAD"};
    put<2>(kNames.size());
    for (size_t kind = 0; kind < kNames.size(); ++kind) {
      put<2>(kind);
      put_text(kNames[kind]);
    }
  }

  void values(const HpcrunIdentity& who) {
    constexpr unsigned kLogicalOnly = 3U << 14U;
    put<2>(3);
    for (const auto& [kind, index] : {std::pair(kNode, who.host), {kRank, who.rank}, {kThread, who.thread}}) {
      put<2>(kLogicalOnly | kind);
      put<8>(index);
      put<8>(index);
    }
    std::vector<std::pair<uint32_t, uint64_t>> first_values;  // of each node
    uint64_t count = 0;
    for (const auto& [place, amount] : amounts_) {
      if (first_values.empty() || first_values.back().first != place.first)
        first_values.emplace_back(place.first, count);
      count += 2;
    }
    put<8>(count);
    put<4>(first_values.size());
    for (const auto& [place, amount] : amounts_) {
      put<8>(metrics_[place.second].is_time()
                 ? std::bit_cast<uint64_t>(static_cast<double>(amount.weight) / 1e9)
                 : amount.weight);
      put<2>(place.second * 2);
      put<8>(amount.samples);
      put<2>(place.second * 2 + 1);
    }
    first_values.emplace_back(eight_letters("end!"), count);
    for (const auto& [node, first] : first_values) {
      put<4>(node);
      put<8>(first);
    }
  }

  const profile::Profile& profile_;
  const std::vector<query::Metric>& metrics_;
  Interner<std::string> modules_;
  Interner<Node> nodes_;
  std::map<std::pair<uint32_t, size_t>, query::Amount> amounts_;  // by node and metric
  std::string bytes_;
};

std::string hpcrun_file_name(const HpcrunIdentity& who) {
  std::string program = who.program.substr(0, 64);
  std::replace_if(
      program.begin(), program.end(), [](unsigned char c) { return std::isalnum(c) == 0; }, '_');
  return fmt::format("{}-{:06}-{:03}-{:08x}-{}-0.hpcrun", program, who.rank, who.thread, who.host, who.pid);
}

Result<void> write_measurements(const profile::Profile& profile, const std::string& directory) {
  struct Part {
    size_t metric;
    query::Bucket bucket;  // its key is a thread, and in the lowest bit whether the stacks are whole
  };
  const std::vector<query::Metric> metrics = query::find_metrics(profile).metrics;
  const auto key_of = [](const profile::Sample& sample) {
    return uint64_t{sample.thread} * 2 +
           (sample.end == StackEnd::complete || sample.end == StackEnd::kernel_only ? 1 : 0);
  };
  std::map<std::pair<profile::ProcessId, int32_t>, std::vector<Part>> threads;
  for (size_t i = 0; i < metrics.size(); ++i) {
    for (query::Bucket& bucket : query::tally(profile, metrics[i], key_of)) {
      const profile::Thread& thread = profile.threads[bucket.key / 2];
      threads[{thread.process, thread.tid}].push_back({i, std::move(bucket)});
    }
  }
  Interner<std::string> hosts;
  Interner<profile::ProcessId> ranks;
  absl::flat_hash_map<profile::ProcessId, uint32_t> thread_counts;
  for (const auto& [thread, parts] : threads) {
    const profile::Process& process = profile.processes[thread.first];
    const HpcrunIdentity who{process.name,
                             process.command.empty() ? process.name : process.command.front(),
                             hosts(profile.recordings[process.recording].host),
                             ranks(thread.first),
                             thread_counts[thread.first]++,
                             process.pid};
    HpcrunFile hpcrun(profile, metrics);
    const uint64_t whole =
        thread.second == process.pid ? eight_letters("| Main  ") : eight_letters("| Thread");
    for (const Part& part : parts) {
      const uint64_t fence = part.bucket.key % 2 == 1 ? whole : eight_letters("^Partial");
      for (const query::StackAmount& stack : part.bucket.stacks) hpcrun.add(part.metric, fence, stack);
    }
    LOCUS_ASSIGN(const std::string bytes, hpcrun.encode(who));
    LOCUS_ASSIGN(const UniqueFd file,
                 open_file(directory + "/" + hpcrun_file_name(who), O_WRONLY | O_CREAT | O_EXCL, 0666));
    LOCUS_TRY(write_all(file.get(), bytes));
  }
  return write_kernel_symbols(profile, directory);
}

}  // namespace

Result<void> export_hpctoolkit(const profile::Profile& profile, const std::string& directory) {
  return create_directory(directory,
                          [&](const std::string& draft) { return write_measurements(profile, draft); });
}

}  // namespace locus::output
