#include "generators.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <stdexcept>
#include <vector>

#include "pcg64.h"

namespace headrace::rng {
namespace {

// What the `state` of a `bitgen_t` points to, for PCG64. `Kept` checks this before it writes.
struct Stream {
  Pcg64* words;
  int has_half;
  std::uint32_t half;
};

bool lies_in(nb::handle object, const void* at, std::size_t size) {
  const auto start = reinterpret_cast<std::uintptr_t>(object.ptr());
  const auto place = reinterpret_cast<std::uintptr_t>(at);
  const auto length = static_cast<std::size_t>(Py_TYPE(object.ptr())->tp_basicsize);
  return place >= start && place + size <= start + length;
}

class Kept {
 public:
  // Takes a new generator, which nothing else refers to yet.
  void adopt(nb::object made, std::uint64_t key, std::uint64_t number) {
    stream_ = nullptr;
    const nb::object bits = made.attr("bit_generator");
    parts_[kSequence] = bits.attr("seed_seq");
    parts_[kEntropy] = parts_[kSequence].attr("entropy");
    parts_[kPool] = parts_[kSequence].attr("pool");
    parts_[kBits] = bits;
    parts_[kGenerator] = std::move(made);
    stream_ = checked_stream(pool_of(key, number));
  }

  void count_references() { counts_ = counts(); }

  bool is_free() const {
    if (!stream_ || counts() != counts_) return false;
    const nb::handle entropy = parts_[kEntropy];
    return PyList_GET_SIZE(entropy.ptr()) == 2 && !PyObject_IsTrue(spawned().ptr());
  }

  void seed(nb::handle key, std::uint64_t key_bits, std::uint64_t number) {
    PyList_SetItem(parts_[kEntropy].ptr(), 0, key.inc_ref().ptr());
    PyList_SetItem(parts_[kEntropy].ptr(), 1, nb::int_(number).release().ptr());
    const Pool pool = pool_of(key_bits, number);
    const Pcg64 words = seeded(pool);
    std::memcpy(pool_, &pool, sizeof pool);
    std::memcpy(stream_->words, &words, sizeof words);
    stream_->has_half = 0;
    stream_->half = 0;
  }

  nb::object generator() const { return parts_[kGenerator]; }

 private:
  enum Part { kGenerator, kBits, kSequence, kEntropy, kPool, kParts };
  using Counts = std::array<Py_ssize_t, kParts>;

  Counts counts() const {
    Counts found;
    std::ranges::transform(parts_, found.begin(), [](nb::handle h) { return Py_REFCNT(h.ptr()); });
    return found;
  }

  nb::object spawned() const { return nb::getattr(parts_[kSequence], spawned_name_); }

  // Null unless this NumPy has the expected state at the expected places.
  Stream* checked_stream(const Pool& pool) {
    Py_buffer view;
    if (PyObject_GetBuffer(parts_[kPool].ptr(), &view, PyBUF_WRITABLE) != 0) {
      throw nb::python_error();
    }
    pool_ = view.buf;
    const bool pooled = view.len == sizeof pool && std::memcmp(pool_, &pool, sizeof pool) == 0;
    PyBuffer_Release(&view);
    if (!pooled || !PyList_CheckExact(parts_[kEntropy].ptr())) return nullptr;

    const nb::handle bits = parts_[kBits];
    const auto capsule = nb::cast<nb::capsule>(bits.attr("capsule"));
    auto* const stream = *static_cast<Stream**>(capsule.data("BitGenerator"));
    if (!lies_in(bits, stream, sizeof *stream)) return nullptr;
    if (!lies_in(bits, stream->words, sizeof(Pcg64))) return nullptr;
    const Pcg64 words = seeded(pool);
    const bool alike = std::memcmp(stream->words, &words, sizeof words) == 0;
    return alike && !stream->has_half && !stream->half ? stream : nullptr;
  }

  std::array<nb::object, kParts> parts_;
  Counts counts_{};
  Stream* stream_ = nullptr;
  void* pool_ = nullptr;
  nb::object spawned_name_ = nb::steal(PyUnicode_InternFromString("n_children_spawned"));
};

// It is in the thread's own dict, under `make`, and so ends with the thread.
Kept& kept_by_thread(nb::handle make) {
  const nb::handle own = PyThreadState_GetDict();
  if (!own) throw std::bad_alloc();
  PyObject* found = PyDict_GetItem(own.ptr(), make.ptr());
  if (!found) {
    const nb::capsule made(new Kept, [](void* kept) noexcept { delete static_cast<Kept*>(kept); });
    own[make] = made;
    found = made.ptr();
  }
  return *static_cast<Kept*>(PyCapsule_GetPointer(found, nullptr));
}

std::uint64_t bits_of(nb::handle number) {
  const nb::object whole = nb::steal(PyNumber_Index(number.ptr()));
  const std::uint64_t bits = whole ? PyLong_AsUnsignedLong(whole.ptr()) : ~std::uint64_t{0};
  if (!~bits && PyErr_Occurred()) throw nb::python_error();
  return bits;
}

nb::object generator_for(nb::handle key, std::uint64_t number, nb::handle make) {
  Kept& kept = kept_by_thread(make);
  if (kept.is_free()) {
    kept.seed(key, bits_of(key), number);
  } else {
    kept.adopt(make(key, number), bits_of(key), number);
    kept.count_references();
  }
  return kept.generator();
}

// Not bound by nanobind, whose dispatch would take as long as the rest.
PyObject* call(PyObject* bound, PyObject* const* given, Py_ssize_t count) try {
  if (count != 2) throw std::invalid_argument("it takes a number and an element");
  PyObject *const fn = PyTuple_GET_ITEM(bound, 0), *const element = given[1];
  const nb::object generator =
      generator_for(PyTuple_GET_ITEM(bound, 1), bits_of(given[0]), PyTuple_GET_ITEM(bound, 2));
  if (!PyTuple_CheckExact(element)) {
    PyObject* const arguments[] = {element, generator.ptr()};
    return PyObject_Vectorcall(fn, arguments, 2, nullptr);
  }
  const auto size = static_cast<std::size_t>(PyTuple_GET_SIZE(element));
  std::vector<PyObject*> arguments(size + 1, generator.ptr());
  std::copy_n(PySequence_Fast_ITEMS(element), size, arguments.begin());
  return PyObject_Vectorcall(fn, arguments.data(), size + 1, nullptr);
} catch (nb::python_error& error) {
  error.restore();
  return nullptr;
} catch (const std::exception& error) {
  PyErr_SetString(PyExc_RuntimeError, error.what());
  return nullptr;
}

}  // namespace

nb::object with_generator(nb::handle fn, nb::int_ key, nb::handle make) {
  static PyMethodDef method{"with_generator",
                            reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(call)),
                            METH_FASTCALL, nullptr};
  PyObject* const made = PyCFunction_New(&method, nb::make_tuple(fn, key, make).ptr());
  if (!made) throw nb::python_error();
  return nb::steal(made);
}

}  // namespace headrace::rng
