/* The builtin `run(function, settings, operands)`, which repeats what the function did for the same layouts before.
 * launch_cache.py makes the recordings and describes them. */

enum { MAX_KEY = 1024, MAX_OPERANDS = 128, MAX_RECORDINGS = 16384 };

/* One call. The key holds all that the function may decide by. Numbers among the operands are only passed on. */
typedef struct {
  i64 key_length, count;
  i64 key[MAX_KEY];
  Object *operands[MAX_OPERANDS];
} Call;

/* A key that does not fit leaves its length past the limit. */
FN void add_to_key(Call *call, i64 value) { call->key[least(call->key_length++, MAX_KEY - 1)] = value; }

FN i64 length_of(Object *items) { return items->type == &PyList_Type ? PyList_Size(items) : PyTuple_Size(items); }
FN Object *item_of(Object *items, i64 i) {
  return (items->type == &PyList_Type ? PyList_GetItem : PyTuple_GetItem)(items, i);
}

static void add_dims(Call *call, Object *dims) {
  for (i64 axis = 0, rank = PyTuple_Size(dims); axis < rank; axis++)
    add_to_key(call, PyLong_AsLongLong(PyTuple_GetItem(dims, axis)));
}

static void add_setting(Call *call, Object *setting) {
  void *type = setting->type;
  if (type == &PyLong_Type || type == &PyFloat_Type) {
    add_to_key(call, (i64)type);
    if (type == &PyLong_Type) add_to_key(call, PyLong_AsLongLong(setting));
    else add_to_key(call, (word){.real = PyFloat_AsDouble(setting)}.integer);
  } else if (type == &PyTuple_Type || type == &PyList_Type || PyType_IsSubtype(type, &PyTuple_Type)) {
    const i64 count = length_of(setting);
    add_to_key(call, count);
    for (i64 i = 0; i < count; i++) add_setting(call, item_of(setting, i));
  } else {
    add_to_key(call, -(i64)setting); /* the recording keeps it alive, so no other object takes its address */
  }
}

static void add_operand(Call *call, Object *operand) {
  if (operand->type != python.buffer_type) return add_to_key(call, operand == python.none ? 2 : is_float(operand));
  const Buffer *buffer = (Buffer *)operand;
  add_to_key(call, (i64)buffer->dtype);
  add_to_key(call, buffer->packed == python.yes ? PyTuple_Size(buffer->shape) : ~PyTuple_Size(buffer->shape));
  add_dims(call, buffer->shape);
  if (buffer->packed != python.yes) add_dims(call, buffer->strides);
}

/* A buffer like `model`, whose memory is the number of a source: an operand, or else a new block. */
static Object *make_result(Object *model, const Call *call, Block **blocks) {
  if (model == python.none) return shared(model);
  const Buffer *like = (Buffer *)model;
  const i64 source = PyLong_AsLongLong(like->memory);
  if (source >= call->count) return new_buffer(&blocks[source - call->count]->head, like, like->offset);
  const Buffer *operand = (Buffer *)call->operands[source];
  Object *offset = PyNumber_Add(operand->offset, like->offset);
  Object *result = offset ? new_buffer(operand->memory, like, offset) : NULL;
  Py_DecRef(offset);
  return result;
}

static Object *make_results(Object *models, const Call *call, Block **blocks) {
  if (models->type != &PyTuple_Type) return make_result(models, call, blocks);
  Object *results = PyTuple_New(PyTuple_Size(models));
  for (i64 i = 0; results && i < PyTuple_Size(models); i++) {
    Object *result = make_result(PyTuple_GetItem(models, i), call, blocks);
    if (!result) return Py_DecRef(results), NULL;
    PyTuple_SetItem(results, i, result);
  }
  return results;
}

static Object *repeat(Object *recording, const Call *call) {
  const i64 *table = (const i64 *)PyBytes_AsString(PyTuple_GetItem(recording, 0)), wanted = *table++;
  const Line *script = (const Line *)(table + wanted);
  word replay[1 + call->count + wanted], *sources = replay + 1; /* a `Replay` */
  replay[0].pointer = (void *)script;
  Block *blocks[wanted + 1];
  i64 bytes = 0, made = 0;
  for (i64 i = 0; i < call->count; i++)
    if (!to_word(call->operands[i], &sources[i], &bytes)) return NULL;
  for (; made < wanted; made++) {
    const Buffer *purpose = (Buffer *)PyTuple_GetItem(PyTuple_GetItem(recording, 1), made);
    if (!(blocks[made] = new_block(table[made], purpose))) break;
    sources[call->count + made].pointer = blocks[made]->address;
    bytes += table[made];
  }
  const int is_long = script->kernel && bytes > LONG_LAUNCH_BYTES;
  const int has_run = made == wanted && call_kernel((Kernel *)tt_replay, replay, is_long);
  Object *results = has_run ? make_results(PyTuple_GetItem(recording, 2), call, blocks) : NULL;
  while (made > 0) Py_DecRef(blocks[--made]);
  return results;
}

/* `self` holds a function that runs the call in Python, one that records it, and the recordings by key. */
static Object *run_cached(Object *self, Object **args, i64 count) {
  enum { IN_PYTHON, RECORD, RECORDINGS };
  if (count != 3) return PyErr_Format(PyExc_TypeError, "run takes a function, its settings and its operands");
  Call call;
  call.key_length = 0;
  call.count = length_of(args[2]);
  add_setting(&call, args[0]);
  add_setting(&call, args[1]);
  for (i64 i = 0; i < least(call.count, MAX_OPERANDS); i++) add_operand(&call, call.operands[i] = item_of(args[2], i));
  if (call.key_length > MAX_KEY || call.count > MAX_OPERANDS || PyErr_Occurred()) {
    PyErr_Clear();
    return PyObject_Vectorcall(PyTuple_GetItem(self, IN_PYTHON), args, count, NULL);
  }

  Object *recordings = PyTuple_GetItem(self, RECORDINGS);
  Object *key = PyBytes_FromStringAndSize((const char *)call.key, call.key_length * sizeof(i64));
  if (!key) return NULL;
  Object *recording = shared(PyDict_GetItem(recordings, key));
  if (!recording && (recording = PyObject_Vectorcall(PyTuple_GetItem(self, RECORD), args, count, NULL))) {
    if (PyDict_Size(recordings) >= MAX_RECORDINGS) PyDict_Clear(recordings);
    if (PyDict_SetItem(recordings, key, recording) < 0) PyErr_Clear();
  }
  Py_DecRef(key);
  Object *results = recording ? repeat(recording, &call) : NULL;
  Py_DecRef(recording);
  return results;
}

EXPORT Object *tt_make_launch_cache(Object *self) {
  static MethodDef definition = {"run", run_cached, FASTCALL};
  return PyCFunction_NewEx(&definition, self, NULL);
}
