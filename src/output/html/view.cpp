#include "output/html/view.h"

#include <zlib.h>

#include "base/text.h"
#include "output/html/svg.h"
#include "output/html/view_data.h"
#include "output/layout.h"
#include "output/summary.h"

namespace locus::output {

// Made by cmake/Viewer.cmake.
extern const char* const kViewerScript;
extern const char* const kViewerStyle;

namespace {

std::string to_base64(Bytes bytes) {
  constexpr std::string_view kAlphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string text;
  text.reserve(bytes.size() / 3 * 4 + 4);
  for (size_t at = 0; at < bytes.size(); at += 3) {
    uint32_t group = 0;
    for (size_t i = at; i < at + 3; ++i) group = group << 8U | (i < bytes.size() ? bytes[i] : 0U);
    for (size_t i = 0; i < 4; ++i)
      text += at + i <= bytes.size() ? kAlphabet[group >> (18 - 6 * i) & 63U] : '=';
  }
  return text;
}

// Compressed and in base 64, so no name from the profile is ever seen by the HTML parser.
Result<void> write_data_element(std::string_view id, std::string_view data, Sink& out) {
  constexpr int kLevel = 4;  // higher levels take twice as long for a few percent
  uLongf size = compressBound(data.size());
  std::vector<uint8_t> packed(size);
  if (compress2(packed.data(), &size, reinterpret_cast<const Bytef*>(data.data()), data.size(), kLevel) !=
      Z_OK)
    return fail("cannot compress the profile for the viewer");
  out.print("<script type=\"application/octet-stream\" id=\"{}\">{}</script>\n", id,
            to_base64(Bytes(packed.data(), size)));
  return {};
}

}  // namespace

Result<ViewQuality> describe_quality(const profile::Profile& profile) {
  const query::Summary summary = query::summarize(profile);
  ViewQuality quality;
  LOCUS_ASSIGN(quality.text,
               captured_output([&](Sink& out) { write_info_text(profile, summary, kNoWidthLimit, out); }));
  LOCUS_ASSIGN(quality.json, captured_output([&](Sink& out) {
                 JsonWriter json(out);
                 write_summary_members(profile, summary, json.begin_object());
                 json.end_object();
               }));
  return quality;
}

Result<void> write_view(const profile::Profile& profile, const query::Symbols& symbols,
                        const ViewOptions& options, Sink& out) {
  LOCUS_ASSIGN(const ViewData data, encode_view_data(profile, symbols, options));
  // The policy makes the browser itself refuse any request.
  out.print(R"(<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>{} - locus</title>
<style>{}</style>
</head>
<body>
<noscript>This profile needs JavaScript. 'locus export --format svg' makes a flame graph that does not.</noscript>
)",
            markup_text(elide(printable(options.title), 80)), kViewerStyle);
  LOCUS_TRY(write_data_element("names", data.json, out));
  LOCUS_TRY(write_data_element("columns", data.columns, out));
  out.print("<script>{}</script>\n</body>\n</html>\n", kViewerScript);
  return {};
}

}  // namespace locus::output
