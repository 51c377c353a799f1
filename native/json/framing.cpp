#include "json/framing.h"

#include <algorithm>

#include "json/strings.h"

namespace headrace::json {
namespace {

// The closing quote of the string that opens here, or else a line feed or the end.
std::size_t string_end(Bytes text, std::size_t at) noexcept {
  for (++at; at < text.size(); ++at) {
    while (text.size() - at > 16 && text[at] < 0x80) {
      const int plain = first_special(text.data() + at);
      at += static_cast<std::size_t>(plain);
      if (plain < 16) break;
    }
    if (text[at] == '"' || text[at] == '\n') return at;
    at += text[at] == '\\';
  }
  return text.size();
}

}  // namespace

Frames frame(Bytes text, bool in_array) {
  Frames found;
  std::int64_t depth = 0, lines = 0, start = -1, start_lines = 0;
  for (std::size_t at = 0; at < text.size() && !found.closed; ++at) {
    const Byte byte = text[at];
    lines += byte == '\n';
    if (byte == ' ' || byte == '\n' || byte == '\t' || byte == '\r') continue;
    if (start < 0) {
      start = static_cast<std::int64_t>(at);
      start_lines = lines;
    }
    if (byte == '"') {
      at = string_end(text, at);
      if ((found.broken = at < text.size() && text[at] == '\n')) break;
      continue;
    }
    depth += byte == '{' || byte == '[';
    const bool closes = byte == '}' || byte == ']';
    depth -= closes;
    found.closed = in_array && depth < 0 && byte == ']';
    if ((found.broken = depth < 0 && !found.closed)) break;
    if (found.closed || (depth == 0 && (in_array ? byte == ',' : closes))) {
      found.used = static_cast<std::int64_t>(at + 1);
      found.used_lines = lines;
      found.starts.push_back(start);
      found.ends.push_back(found.used - in_array);
      found.lines.push_back(start_lines);
      start = -1;
    }
  }
  return found;
}

std::int64_t depth_of(Bytes text) {
  std::int64_t depth = 0, most = 0;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const Byte byte = text[at];
    if (byte == '"') at = string_end(text, at);
    depth += (byte == '{' || byte == '[') - (byte == '}' || byte == ']');
    most = std::max(most, depth);
  }
  return most;
}

}  // namespace headrace::json
