/* The builtins that Python calls for every op. One costs a tenth of a ctypes call.
 *
 * They use CPython's stable ABI, declared here because Python.h is often not installed.
 */

typedef struct {
  i64 references;
  void *type;
} Object;

typedef struct { const char *name; void *function; int flags; const char *doc; } MethodDef;
typedef struct { const char *name; int type; i64 offset; int flags; const char *doc; } MemberDef;
typedef struct { int slot; void *value; } TypeSlot;
typedef struct { const char *name; int size, itemsize; unsigned flags; TypeSlot *slots; } TypeSpec;
enum { FASTCALL = 0x80, LONG_MEMBER = 17, SIZE_MEMBER = 19, READ_ONLY = 1, CANNOT_BE_CALLED = 1 << 7 };
enum { GETBUFFER_SLOT = 1, DEALLOC_SLOT = 52, MEMBERS_SLOT = 72 };

extern Object PyFloat_Type, PyList_Type, PyLong_Type, PyTuple_Type, *PyExc_MemoryError, *PyExc_TypeError;
void Py_IncRef(void *), Py_DecRef(void *); /* both accept NULL */
void PyObject_Free(void *), PyObject_ClearWeakRefs(void *), PyEval_RestoreThread(void *), *PyEval_SaveThread(void);
void PyErr_SetObject(void *, void *), PyErr_Clear(void), PyDict_Clear(void *);
Object *PyErr_Format(void *, const char *, ...), *PyErr_Occurred(void), *PyErr_NoMemory(void);
Object *PyType_FromSpec(TypeSpec *), *PyType_GenericAlloc(void *, i64), *PyCFunction_NewEx(MethodDef *, void *, void *);
Object *PyObject_GetAttrString(void *, const char *), *PyObject_CallFunction(void *, const char *, ...);
Object *PyObject_Vectorcall(void *, Object **, u64, void *), *PyNumber_Add(void *, void *);
Object *PyTuple_New(i64), *PyTuple_GetItem(void *, i64), *PyList_GetItem(void *, i64);
Object *PyDict_New(void), *PyDict_GetItem(void *, void *), *PyBytes_FromStringAndSize(const char *, i64);
Object *PyBool_FromLong(long), *PyLong_FromLongLong(i64);
int PyType_IsSubtype(void *, void *), PyBuffer_FillInfo(void *, void *, void *, i64, int, int);
int PyTuple_SetItem(void *, i64, void *), PyDict_SetItem(void *, void *, void *);
int PyDict_SetItemString(void *, const char *, void *);
i64 PyTuple_Size(void *), PyList_Size(void *), PyDict_Size(void *), PyLong_AsLongLong(void *);
char *PyBytes_AsString(void *);
f64 PyFloat_AsDouble(void *);

/* A buffer's memory: from the pool, or else borrowed from `owner`. */
typedef struct {
  Object head;
  char *address;
  i64 nbytes;
  Object *owner, *weak_references;
} Block;

/* An instance of the Python class Buffer, whose slots CPython lays out by name. `tt_connect` checks that. */
typedef struct {
  Object head;
  Object *dtype, *memory, *offset, *packed, *shape, *strides;
} Buffer;

enum { DTYPES = 8, LONG_LAUNCH_BYTES = 16384 };

static struct {
  Object *none, *yes, *zero, *block_type, *buffer_type, *packed_strides, *index_error, *dtypes[DTYPES];
  i64 itemsizes[DTYPES];
} python;

static Object *shared(Object *object) {
  Py_IncRef(object);
  return object;
}

static i64 itemsize_of(Object *dtype) {
  for (int i = 0; i < DTYPES; i++)
    if (python.dtypes[i] == dtype) return python.itemsizes[i];
  return 0;
}

static void free_block(Block *block) {
  if (block->weak_references) PyObject_ClearWeakRefs(block);
  if (block->owner) Py_DecRef(block->owner);
  else if (block->address) release(block->address, block->nbytes);
  PyObject_Free(block);
  Py_DecRef(python.block_type);
}

static int view_block(Block *block, void *view, int flags) {
  return PyBuffer_FillInfo(view, block, block->address, block->nbytes, 0, flags);
}

/* New memory, for a buffer with the dtype and shape of `purpose`. Negative `bytes` stands for too many to count. */
static Block *new_block(i64 bytes, const Buffer *purpose) {
  Block *block = (Block *)PyType_GenericAlloc(python.block_type, 0);
  if (!block) return NULL;
  block->nbytes = bytes;
  if (bytes >= 0 && (block->address = allocate(bytes))) return block;
  Py_DecRef(block);
  PyErr_Format(PyExc_MemoryError, "cannot allocate a %R tensor of shape %R", purpose->dtype, purpose->shape);
  return NULL;
}

static Object *new_buffer(Object *memory, const Buffer *like, Object *offset) {
  Buffer *buffer = (Buffer *)PyType_GenericAlloc(python.buffer_type, 0);
  if (!buffer) return NULL;
  buffer->memory = shared(memory);
  buffer->offset = shared(offset);
  buffer->dtype = shared(like->dtype);
  buffer->packed = shared(like->packed);
  buffer->shape = shared(like->shape);
  buffer->strides = shared(like->strides);
  return &buffer->head;
}

/* empty(shape, dtype) */
static Object *empty(Object *self, Object **args, i64 count) {
  i64 bytes = count == 2 ? itemsize_of(args[1]) : 0;
  i64 rank = bytes ? PyTuple_Size(args[0]) : -1;
  if (rank < 0) return PyErr_Format(PyExc_TypeError, "empty takes a tuple and a dtype");
  for (i64 axis = 0; axis < rank && bytes; axis++) {
    i64 size = PyLong_AsLongLong(PyTuple_GetItem(args[0], axis));
    if (size < 0) PyErr_Clear();
    if (size == 0) bytes = 0;
    else if (size < 0 || bytes < 0 || __builtin_mul_overflow(bytes, size, &bytes)) bytes = -1;
  }
  Object *strides = PyObject_Vectorcall(python.packed_strides, args, 1, NULL);
  if (!strides) return NULL;
  const Buffer like = {.dtype = args[1], .shape = args[0], .strides = strides, .packed = python.yes};
  Block *block = new_block(bytes, &like);
  Object *buffer = block ? new_buffer(&block->head, &like, python.zero) : NULL;
  Py_DecRef(block);
  Py_DecRef(strides);
  return buffer;
}

/* borrow(owner, address, nbytes) */
static Object *borrow(Object *self, Object **args, i64 count) {
  if (count != 3) return PyErr_Format(PyExc_TypeError, "borrow takes an owner, an address and a size");
  i64 address = PyLong_AsLongLong(args[1]), nbytes = PyLong_AsLongLong(args[2]);
  Block *block = PyErr_Occurred() ? NULL : (Block *)PyType_GenericAlloc(python.block_type, 0);
  if (!block) return NULL;
  block->owner = shared(args[0]);
  block->address = (char *)address;
  block->nbytes = nbytes;
  return &block->head;
}

static int is_float(Object *number) {
  return number->type != &PyLong_Type && PyType_IsSubtype(number->type, &PyFloat_Type);
}

/* Stores one argument as a word, and adds the memory that it reaches to `bytes`. Returns 0 if it raised an error. */
static int to_word(Object *argument, word *to, i64 *bytes) {
  if (argument->type == python.buffer_type) {
    Buffer *buffer = (Buffer *)argument;
    Block *block = (Block *)buffer->memory;
    if (block->head.type != python.block_type) return !!PyErr_Format(PyExc_TypeError, "this buffer is not on the CPU");
    to->pointer = block->address;
    if (buffer->offset != python.zero) to->integer += PyLong_AsLongLong(buffer->offset) * itemsize_of(buffer->dtype);
    *bytes += block->nbytes;
  } else if (argument == python.none) {
    to->pointer = NULL;
  } else if (is_float(argument)) {
    to->real = PyFloat_AsDouble(argument);
  } else {
    to->integer = PyLong_AsLongLong(argument);
    return to->integer != -1 || !PyErr_Occurred();
  }
  return 1;
}

/* Runs a kernel, and lets other Python threads run meanwhile if it may take long. Returns 0 if it raised an error. */
static int call_kernel(Kernel *kernel, const void *block, int is_long) {
  void *thread = is_long ? PyEval_SaveThread() : NULL;
  Status status = kernel(block);
  if (is_long) PyEval_RestoreThread(thread);
  if (status == NO_MEMORY) PyErr_NoMemory();
  if (status == BAD_INDEX) {
    Object *error = PyObject_CallFunction(python.index_error, "LL", bad_index.index, bad_index.size);
    if (error) PyErr_SetObject(error->type, error);
    Py_DecRef(error);
  }
  return status == OK;
}

/* launch(kernel, *arguments) */
static Object *launch(Object *self, Object **args, i64 count) {
  if (count == 0) return PyErr_Format(PyExc_TypeError, "launch takes a kernel");
  i64 length = 0, bytes = 0;
  for (i64 i = 0; i < count; i++) length += args[i]->type == &PyTuple_Type ? PyTuple_Size(args[i]) : 1;
  word words[length + 1], *next = words;
  for (i64 i = 0; i < count; i++) {
    if (args[i]->type != &PyTuple_Type) {
      if (!to_word(args[i], next++, &bytes)) return NULL;
      continue;
    }
    for (i64 j = 0, size = PyTuple_Size(args[i]); j < size; j++)
      if (!to_word(PyTuple_GetItem(args[i], j), next++, &bytes)) return NULL;
  }
  return call_kernel(words[0].pointer, words + 1, bytes > LONG_LAUNCH_BYTES) ? shared(python.none) : NULL;
}

static MethodDef builtins[] = {
    {"empty", empty, FASTCALL}, {"borrow", borrow, FASTCALL}, {"launch", launch, FASTCALL}, {0},
};

static MemberDef block_members[] = {
    {"address", LONG_MEMBER, __builtin_offsetof(Block, address), READ_ONLY},
    {"nbytes", LONG_MEMBER, __builtin_offsetof(Block, nbytes), READ_ONLY},
    {"__weaklistoffset__", SIZE_MEMBER, __builtin_offsetof(Block, weak_references), READ_ONLY},
    {0},
};
static TypeSlot block_slots[] = {
    {GETBUFFER_SLOT, view_block}, {DEALLOC_SLOT, free_block}, {MEMBERS_SLOT, block_members}, {0},
};
static TypeSpec block_spec = {"typedtensor.Block", sizeof(Block), 0, CANNOT_BE_CALLED, block_slots};

static int is_attribute(Object *slot, Buffer *sample, const char *name) {
  Object *value = PyObject_GetAttrString(sample, name);
  Py_DecRef(value);
  return value == slot;
}

/* Returns the builtins by name. `sample` is a buffer whose memory is None and whose other slots all differ. */
EXPORT Object *tt_connect(Buffer *sample, Object *dtypes, Object *packed_strides, Object *index_error) {
#define HAS(name) is_attribute(sample->name, sample, #name)
  if (!(HAS(dtype) && HAS(memory) && HAS(offset) && HAS(packed) && HAS(shape) && HAS(strides)))
    return PyErr_Format(PyExc_TypeError, "this Python lays out objects in an unknown way");
  python.none = shared(sample->memory);
  python.yes = PyBool_FromLong(1);
  python.zero = PyLong_FromLongLong(0);
  python.buffer_type = shared(sample->head.type);
  python.packed_strides = shared(packed_strides);
  python.index_error = shared(index_error);
  if (!python.block_type && !(python.block_type = PyType_FromSpec(&block_spec))) return NULL;
  for (int i = 0; i < DTYPES; i++) {
    python.dtypes[i] = shared(PyTuple_GetItem(dtypes, i));
    Object *itemsize = PyObject_GetAttrString(python.dtypes[i], "itemsize");
    python.itemsizes[i] = PyLong_AsLongLong(itemsize);
    Py_DecRef(itemsize);
  }
  Object *table = PyDict_New();
  for (MethodDef *builtin = builtins; builtin->name; builtin++) {
    Object *function = PyCFunction_NewEx(builtin, NULL, NULL);
    PyDict_SetItemString(table, builtin->name, function);
    Py_DecRef(function);
  }
  return table;
}
