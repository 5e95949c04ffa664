#include "output/html/svg.h"

#include <algorithm>
#include <array>

#include "base/text.h"
#include "output/html/view_tree.h"
#include "output/layout.h"
#include "output/summary.h"

namespace locus::output {
namespace {

constexpr double kGraphWidth = 1180;
constexpr double kSideMargin = 10;
constexpr double kNarrowestBox = 0.3;
constexpr double kGlyphWidth = 6.7;
constexpr size_t kBoxHeight = 16;
constexpr size_t kTitleHeight = 40;

// What the width of a box shows.
using Width = uint64_t query::Amount::*;

struct FlameBox {
  uint32_t node = 0;
  double x = 0;
  double width = 0;
  query::Amount amount;
};

struct FlameGraph {
  query::Metric metric;
  std::vector<FlameBox> boxes;  // the lowest first
  Width width = &query::Amount::weight;

  size_t height(const FlameTree& tree) const {
    return kTitleHeight + (tree.nodes[boxes.back().node].depth + 1) * kBoxHeight;
  }
};

// Callees stand on their caller in the order of their names, so that two pictures can be compared.
std::vector<FlameBox> lay_out_boxes(const FlameTree& tree, const query::Symbols& symbols,
                                    std::vector<query::Amount> totals, Width figure) {
  for (size_t node = totals.size(); node-- > 1;) totals[tree.nodes[node].parent] += totals[node];
  std::vector<FlameBox> boxes;
  for (uint32_t node = 0; node < totals.size(); ++node) {
    const double width =
        kGraphWidth * static_cast<double>(totals[node].*figure) / static_cast<double>(totals[0].*figure);
    if (node == 0 || width >= kNarrowestBox) boxes.push_back({node, kSideMargin, width, totals[node]});
  }
  const auto order = [&](const FlameBox& box) {
    return std::pair(tree.nodes[box.node].depth, symbols[tree.nodes[box.node].function].name);
  };
  std::stable_sort(boxes.begin(), boxes.end(),
                   [&](const auto& a, const auto& b) { return order(a) < order(b); });
  std::vector<double> next_x(totals.size(), kSideMargin);
  for (FlameBox& box : std::span(boxes).subspan(1)) {
    double& x = next_x[tree.nodes[box.node].parent];
    box.x = next_x[box.node] = x;
    x += box.width;
  }
  return boxes;
}

std::string_view fill_of(const FlameTree::Node& node, const query::Symbol& symbol) {
  constexpr std::array<std::string_view, 6> kByKind = {"#f5bd6e", "#f0938c", "#93d38e",
                                                       "#c3aaf0", "#c9ccd2", "#c9ccd2"};
  if (node.depth == 0) return kByKind.back();
  return node.inlined ? "#93d2e0" : kByKind[static_cast<size_t>(symbol.kind)];
}

void write_flame_graph(const FlameGraph& graph, const FlameTree& tree, const query::Symbols& symbols,
                       size_t top, Sink& out) {
  const query::Amount& whole = graph.boxes.front().amount;
  out.print("<text x=\"{}\" y=\"{}\" font-size=\"15\">{}: {}, {}</text>\n", kSideMargin, top + 24,
            markup_text(graph.metric.name), format_weight(graph.metric, whole.weight),
            count_of(whole.samples, "sample", "samples"));
  for (const FlameBox& box : graph.boxes) {
    const FlameTree::Node& node = tree.nodes[box.node];
    const std::string name = box.node == 0 ? "all" : printable(symbols.standalone_label(node.function));
    const size_t y = top + graph.height(tree) - (node.depth + 1) * kBoxHeight;
    out.print("<g><title>{} ({}, {}, {}{})</title>", markup_text(name),
              format_share(box.amount.*graph.width, whole.*graph.width),
              format_weight(graph.metric, box.amount.weight),
              count_of(box.amount.samples, "sample", "samples"), node.inlined ? ", inlined" : "");
    out.print(R"(<rect x="{:.2f}" y="{}" width="{:.2f}" height="{}" fill="{}"/>)", box.x, y,
              box.width > 2 ? box.width - 0.6 : box.width, kBoxHeight - 1,
              fill_of(node, symbols[node.function]));
    if (box.width > 4 * kGlyphWidth) {
      out.print(R"(<text x="{:.2f}" y="{}">{}</text>)", box.x + 3, y + 11,
                markup_text(shorten_function(name, static_cast<size_t>((box.width - 5) / kGlyphWidth))));
    }
    out.write("</g>\n");
  }
}

}  // namespace

std::string markup_text(std::string_view text) {
  std::string markup;
  for (const char byte : printable(text)) {
    if (byte == '<' || byte == '>' || byte == '&') {
      markup += byte == '<' ? "&lt;" : byte == '>' ? "&gt;" : "&amp;";
    } else {
      markup += byte;
    }
    // U+FFFE and U+FFFF are valid UTF-8, but not valid XML: they become U+FFFD.
    if (markup.ends_with("\xef\xbf\xbe") || markup.ends_with("\xef\xbf\xbf")) markup.back() = '\xbd';
  }
  return markup;
}

Result<void> export_svg(const profile::Profile& profile, const ExportOptions& options, Sink& out) {
  const Width width =
      options.weighting == query::Weighting::samples ? &query::Amount::samples : &query::Amount::weight;
  const query::Symbols symbols(profile);
  const FlameTree tree = build_flame_tree(profile, symbols);
  const query::MetricTable table = query::find_metrics(profile);
  std::vector<FlameGraph> graphs;
  size_t height = 0;
  for (size_t metric = 0; metric < table.metrics.size(); ++metric) {
    if (table.metrics[metric].amount.samples == 0) continue;
    std::vector<query::Amount> own(tree.nodes.size());
    for (const profile::Sample& sample : profile.samples) {
      if (table.of_event[sample.event] == metric)
        own[tree.leaf_of(sample)] += query::nonzero_amount_of(sample);
    }
    graphs.push_back({table.metrics[metric], lay_out_boxes(tree, symbols, std::move(own), width), width});
    height += graphs.back().height(tree);
  }

  out.print(
      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
      R"(<svg xmlns="http://www.w3.org/2000/svg" width="{0}" height="{1}" viewBox="0 0 {0} {1}")"
      " font-family=\"monospace\" font-size=\"11\">\n<rect width=\"100%\" height=\"100%\" fill=\"#fff\"/>\n",
      kGraphWidth + 2 * kSideMargin, std::max(height, kTitleHeight) + kBoxHeight);
  if (graphs.empty()) {
    out.write(
        R"(<text x="10" y="24">The profile has no samples. Record for longer, or at a higher rate (-F).</text>)");
  }
  size_t top = 0;
  for (const FlameGraph& graph : graphs) {
    write_flame_graph(graph, tree, symbols, top, out);
    top += graph.height(tree);
  }
  out.write("</svg>\n");
  return {};
}

}  // namespace locus::output
