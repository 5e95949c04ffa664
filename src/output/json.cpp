#include "output/json.h"

#include "base/text.h"

namespace locus::output {

std::string json_string(std::string_view text) {
  const std::string valid = valid_utf8(text);
  std::string json = "\"";
  for (size_t i = 0; i < valid.size(); ++i) {
    const auto byte = static_cast<uint8_t>(valid[i]);
    if (byte == '"' || byte == '\\') {
      json += {'\\', valid[i]};
    } else if (byte < 0x20 || byte == 0x7f) {
      json += fmt::format("\\u{:04x}", byte);
    } else if (byte == 0xc2 && static_cast<uint8_t>(valid[i + 1]) < 0xa0) {  // the C1 controls
      json += fmt::format("\\u{:04x}", static_cast<uint8_t>(valid[++i]));
    } else if (byte == 0xe2 && valid[i + 1] == '\x80' && (valid[i + 2] == '\xa8' || valid[i + 2] == '\xa9')) {
      json += valid[i + 2] == '\xa8' ? "\\u2028" : "\\u2029";  // some readers end a line at these
      i += 2;
    } else {
      json += valid[i];
    }
  }
  return json + '"';
}

std::string json_string_or_null(std::string_view text) { return text.empty() ? "null" : json_string(text); }

JsonWriter& JsonWriter::raw(std::string_view json) {
  if (after_value_) out_.write(",");
  after_value_ = true;
  out_.write(json);
  return *this;
}

JsonWriter& JsonWriter::open(std::string_view bracket) {
  raw(bracket);
  after_value_ = false;
  return *this;
}

JsonWriter& JsonWriter::close(std::string_view bracket) {
  out_.write(bracket);
  after_value_ = true;
  return *this;
}

JsonWriter& JsonWriter::key(std::string_view name) {
  open("\"");
  out_.write(name);
  out_.write("\":");
  return *this;
}

JsonWriter& JsonWriter::number(double value) { return raw(fmt::format("{}", value)); }

JsonWriter& JsonWriter::texts(const std::vector<std::string>& values) {
  begin_array();
  for (const std::string& value : values) text(value);
  return end_array();
}

}  // namespace locus::output
