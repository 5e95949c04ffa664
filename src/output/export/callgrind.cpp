// Valgrind's callgrind format: self costs by line, and the inclusive cost of each call site.
#include <algorithm>

#include "base/text.h"
#include "output/export/exports.h"
#include "output/exported_code.h"
#include "output/interner.h"
#include "query/tally.h"

namespace locus::output {
namespace {

// Writes "(7) name" the first time and "(7)" after that, which also keeps a name from reading as a number.
class CompressedNames {
 public:
  std::string operator()(std::string_view name) {
    const size_t known = ids_.values().size();
    const uint32_t id = ids_(std::string(name));
    if (id < known) return fmt::format("({})", id + 1);
    return fmt::format("({}) {}", id + 1, trim(name).empty() ? "???" : printable(name));
  }

 private:
  Interner<std::string> ids_;
};

class CallgrindWriter {
 public:
  CallgrindWriter(const profile::Profile& profile, Sink& out)
      : profile_(profile),
        symbols_(profile),
        metrics_(query::find_metrics(profile).metrics),
        out_(out),
        file_of_(symbols_.size()),
        last_seen_(symbols_.size()) {}

  void write() {
    for (size_t i = 0; i < metrics_.size(); ++i) {
      for (const query::Bucket& bucket :
           query::tally(profile_, metrics_[i], [](const profile::Sample&) { return 0; })) {
        for (const query::StackAmount& stack : bucket.stacks) add_stack(i, stack);
      }
    }
    write_header();
    std::vector<std::pair<Site, Cost>> sites(costs_.begin(), costs_.end());
    std::sort(sites.begin(), sites.end(), [](const auto& a, const auto& b) { return a.first < b.first; });
    query::SymbolId current = profile::kNone;
    for (const auto& [site, cost] : sites) {
      const auto& [function, line, callee] = site;
      if (current != function) write_position("", function);
      current = function;
      if (callee != profile::kNone) {
        write_position("c", callee);
        out_.print("calls={} 0\n", cost.calls);
      }
      out_.print("{}", line);
      write_amounts(cost.amounts);
    }
  }

 private:
  // Function, line, and the callee or none.
  using Site = std::tuple<query::SymbolId, uint32_t, query::SymbolId>;
  struct Cost {
    uint64_t calls = 0;
    std::vector<query::Amount> amounts;
  };

  void add_stack(size_t metric, const query::StackAmount& stack) {
    std::vector<std::pair<query::SymbolId, uint32_t>> frames;
    for (profile::StackId at = stack.stack; at != profile::kNone; at = profile_.stacks[at].caller) {
      const profile::LocationId location = profile_.stacks[at].location;
      size_t index = 0;
      for (const query::SymbolId symbol : symbols_.at(location)) {
        // Readers tell functions apart by file, so each keeps to one.
        const profile::SourceFrame source = source_of(profile_, location, index++);
        if (file_of_[symbol] == 0) file_of_[symbol] = source.file;
        frames.emplace_back(
            symbol, profile_.strings[source.file] == profile_.strings[file_of_[symbol]] ? source.line : 0);
      }
    }
    if (frames.empty()) frames.emplace_back(query::Symbols::kNowhere, 0);
    last_seen_[frames.back().first] = ++stack_count_;
    for (size_t i = frames.size(); i-- > 0;) {
      const query::SymbolId callee = i > 0 ? frames[i - 1].first : profile::kNone;
      Cost& cost = costs_[{frames[i].first, frames[i].second, callee}];
      cost.amounts.resize(metrics_.size());
      cost.calls += stack.amount.samples;
      // Readers add up the calls to a function for its inclusive cost, so only the outermost carries any.
      if (i == 0 || last_seen_[callee] != stack_count_) cost.amounts[metric] += stack.amount;
      if (i > 0) last_seen_[callee] = stack_count_;
    }
  }

  void write_header() {
    out_.print("# callgrind format\nversion: 1\ncreator: locus " LOCUS_VERSION "\ncmd: {}\npositions: line\n",
               printable(profile_.recordings.front().target));
    std::string events;
    std::vector<query::Amount> totals;
    for (const query::Metric& metric : metrics_) {
      std::string name = metric.name;
      std::replace_if(
          name.begin(), name.end(), [](unsigned char c) { return std::isalnum(c) == 0; }, '_');
      if (name.empty() || std::isalpha(static_cast<unsigned char>(name[0])) == 0) name.insert(0, "e");
      constexpr std::array<std::string_view, 3> kUnits = {"", " (ns)", " (bytes)"};
      out_.print("event: {} : {}{}\n", name, printable(metric.name),
                 kUnits[static_cast<size_t>(metric.unit)]);
      events += fmt::format(" {0} {0}_samples", name);
      totals.push_back(metric.amount);
    }
    out_.print("events:{}\nsummary:", events);
    write_amounts(totals);
  }

  void write_position(std::string_view prefix, query::SymbolId id) {
    const std::string name = symbols_[id].start ? symbols_.label(id) : symbols_.standalone_label(id);
    out_.print("{0}{1}ob={2}\n{1}{3}={4}\n{1}fn={5}\n", prefix.empty() ? "\n" : "", prefix,
               objects_(symbols_.home(id)), prefix.empty() ? "fl" : "fi",
               files_(profile_.strings[file_of_[id]]), functions_(name));
  }

  void write_amounts(const std::vector<query::Amount>& amounts) {
    for (const query::Amount& amount : amounts) out_.print(" {} {}", amount.weight, amount.samples);
    out_.write("\n");
  }

  const profile::Profile& profile_;
  const query::Symbols symbols_;
  const std::vector<query::Metric> metrics_;
  Sink& out_;
  std::vector<profile::StringId> file_of_;
  std::vector<uint64_t> last_seen_;
  uint64_t stack_count_ = 0;
  absl::flat_hash_map<Site, Cost> costs_;
  CompressedNames objects_;
  CompressedNames files_;
  CompressedNames functions_;
};

}  // namespace

Result<void> export_callgrind(const profile::Profile& profile, const ExportOptions& /*options*/, Sink& out) {
  CallgrindWriter(profile, out).write();
  return {};
}

}  // namespace locus::output
