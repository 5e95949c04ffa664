// Folded stacks for flame graphs: "root;caller;leaf WEIGHT". With several events, each is a root.
#include <absl/container/flat_hash_map.h>

#include <algorithm>

#include "base/text.h"
#include "output/export/exports.h"
#include "query/metric.h"
#include "query/symbols.h"

namespace locus::output {
namespace {

// The format has no way to quote.
std::string folded_name(std::string_view name) {
  std::string text = printable(name);
  std::replace(text.begin(), text.end(), ';', ':');
  return text;
}

// A trie of names, in which stacks that differ only in their addresses meet.
class FoldedTrie {
 public:
  uint32_t name_id(std::string_view name) {
    const auto [entry, is_new] = name_ids_.try_emplace(folded_name(name), names_.size());
    if (is_new) names_.push_back(entry->first);
    return entry->second;
  }

  uint32_t child(uint32_t parent, uint32_t name) {
    const auto [entry, is_new] = node_ids_.try_emplace({parent, name}, nodes_.size());
    if (is_new) nodes_.emplace_back(parent, name);
    return entry->second;
  }

  void write_path(uint32_t node, Sink& out) {
    path_.clear();
    for (; node != profile::kNone; node = nodes_[node].first) path_.push_back(nodes_[node].second);
    for (size_t i = path_.size(); i-- > 0;) {
      out.write(names_[path_[i]]);
      if (i > 0) out.write(";");
    }
  }

 private:
  absl::flat_hash_map<std::string, uint32_t> name_ids_;
  absl::flat_hash_map<std::pair<uint32_t, uint32_t>, uint32_t> node_ids_;
  std::vector<std::string> names_;
  std::vector<std::pair<uint32_t, uint32_t>> nodes_;
  std::vector<uint32_t> path_;
};

}  // namespace

Result<void> export_folded(const profile::Profile& profile, const ExportOptions& options, Sink& out) {
  const query::Symbols symbols(profile);
  FoldedTrie trie;
  std::vector<uint32_t> name_of_symbol;
  for (query::SymbolId id = 0; id < symbols.size(); ++id)
    name_of_symbol.push_back(trie.name_id(symbols.standalone_label(id)));
  std::vector<uint32_t> node_of_stack;
  for (const profile::StackNode& stack : profile.stacks) {
    uint32_t node = stack.caller == profile::kNone ? profile::kNone : node_of_stack[stack.caller];
    const std::span<const query::SymbolId> frames = symbols.at(stack.location);
    for (size_t i = frames.size(); i-- > 0;) node = trie.child(node, name_of_symbol[frames[i]]);
    node_of_stack.push_back(node);
  }
  const uint32_t nowhere = trie.child(profile::kNone, name_of_symbol[query::Symbols::kNowhere]);

  const query::MetricTable table = query::find_metrics(profile);
  absl::flat_hash_map<std::pair<uint32_t, uint32_t>, query::Amount> amounts;
  for (const profile::Sample& sample : profile.samples) {
    amounts[{table.of_event[sample.event],
             sample.stack == profile::kNone ? nowhere : node_of_stack[sample.stack]}] +=
        query::amount_of(sample);
  }
  std::vector<std::pair<std::pair<uint32_t, uint32_t>, query::Amount>> lines(amounts.begin(), amounts.end());
  std::sort(lines.begin(), lines.end(), [](const auto& a, const auto& b) { return a.first < b.first; });
  const bool several_events = !lines.empty() && lines.front().first.first != lines.back().first.first;
  for (const auto& [key, amount] : lines) {
    if (several_events) out.print("{};", folded_name(table.metrics[key.first].name));
    trie.write_path(key.second, out);
    out.print(" {}\n", table.metrics[key.first].weigh(amount, options.weighting));
  }
  return {};
}

}  // namespace locus::output
