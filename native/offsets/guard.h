// Reading a memory map whose file may shrink, which raises SIGBUS.
#pragma once

namespace headrace::offsets {

// Puts our handler of SIGBUS in front of the current one, which still gets every signal that is
// not ours. It is called before each read, since a library may have installed its own meanwhile.
// False if that cannot be done.
bool install_guard() noexcept;

// Calls `read(argument)`, and gives false if a page that it touched was gone. `read` is then left
// by a jump, so it must not allocate, or hold anything that has a destructor.
bool guarded(void (*read)(const void*), const void* argument) noexcept;

}  // namespace headrace::offsets
