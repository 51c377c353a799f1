// Tar headers: every member lies within the file, and a cut changes none of those before it.
#include <cstring>

#include "input.h"
#include "tar/members.h"

namespace {

using headrace::Bytes;
using namespace headrace::tar;

// Otherwise hardly any change would get past the checksum.
void seal(Buffer& file) {
  for (std::size_t at = 0; at + 512 <= file.size(); at += 512) {
    if (file[at + 155] != ' ') continue;
    std::memset(&file[at + 148], ' ', 8);
    unsigned sum = 0;
    for (std::size_t i = 0; i < 512; ++i) sum += file[at + i];
    std::snprintf(reinterpret_cast<char*>(&file[at + 148]), 7, "%06o", sum % 01000000);
  }
}

Listing listed(Bytes file) {
  Buffer window;
  const auto read = [&](std::int64_t start, std::int64_t count) {
    CHECK(start >= 0 && count >= 0 && start + count <= std::ssize(file));
    window = copy_of(file.subspan(static_cast<std::size_t>(start), static_cast<std::size_t>(count)));
    return Bytes(window);
  };
  return list(read, std::ssize(file));
}

}  // namespace

void fuzz(Input& input) {
  Buffer file = input.content;
  seal(file);
  const Listing whole = listed(file);
  std::int64_t end = 0;
  for (const Member& member : whole.members) {
    CHECK(member.header >= end && member.header % kBlock == 0 && member.data > member.header);
    CHECK(member.name.at(member.dot) == '.' && member.name.find('/', member.dot) == std::string::npos);
    end = member.data + std::max<std::int64_t>(member.size, 0);
  }
  CHECK(end <= whole.end && whole.end <= std::ssize(file));
  CHECK(whole.fault ? !whole.closed : whole.needs > std::ssize(file));

  const std::size_t cut = input.number(2) % (file.size() + 1);
  const Listing part = listed(Bytes(file).first(cut));
  CHECK(part.members.size() <= whole.members.size() && (!part.fault || whole.fault));
  for (std::size_t i = 0; i < part.members.size(); ++i) {
    const Member &own = part.members[i], &other = whole.members[i];
    CHECK(own.name == other.name && own.data == other.data && own.size == other.size);
  }
  // Reading can resume at any member.
  if (whole.members.empty()) return;
  const std::size_t first = input.byte() % whole.members.size();
  const Listing rest =
      listed(Bytes(file).subspan(static_cast<std::size_t>(whole.members[first].header)));
  CHECK(rest.members.size() == whole.members.size() - first && rest.closed == whole.closed);
  CHECK(rest.members[0].name == whole.members[first].name);
}
