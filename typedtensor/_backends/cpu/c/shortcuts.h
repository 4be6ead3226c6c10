/* A builtin that stands in for a method of the back end, and repeats what that did for the same layouts before.
 * shortcuts.py makes the recordings and describes them. */

enum { MAX_KEY = 400, MAX_INPUTS = 64, MAX_RECORDINGS = 2048 };

/* One call's arguments: the key holds all that the method may decide by, and the inputs are what it only passes on. */
typedef struct {
  i64 key_length, input_count;
  i64 key[MAX_KEY];
  Object *inputs[MAX_INPUTS];
} Call;

/* Arguments that do not fit leave the counts past their limits. */
FN void add_to_key(Call *call, i64 value) { call->key[least(call->key_length++, MAX_KEY - 1)] = value; }
FN void add_input(Call *call, Object *input) { call->inputs[least(call->input_count++, MAX_INPUTS - 1)] = input; }

static void add_dims(Call *call, Object *dims) {
  for (i64 axis = 0, rank = PyTuple_Size(dims); axis < rank; axis++)
    add_to_key(call, PyLong_AsLongLong(PyTuple_GetItem(dims, axis)));
}

static void add_argument(Call *call, Object *argument, int is_operand) {
  void *type = argument->type;
  if (type == python.buffer_type) {
    const Buffer *buffer = (Buffer *)argument;
    add_input(call, argument);
    add_to_key(call, (i64)buffer->dtype);
    add_to_key(call, buffer->packed == python.yes ? PyTuple_Size(buffer->shape) : ~PyTuple_Size(buffer->shape));
    add_dims(call, buffer->shape);
    if (buffer->packed != python.yes) add_dims(call, buffer->strides);
  } else if (type == &PyList_Type || type == &PyTuple_Type || (!is_operand && PyType_IsSubtype(type, &PyTuple_Type))) {
    const i64 count = type == &PyList_Type ? PyList_Size(argument) : PyTuple_Size(argument);
    add_to_key(call, 2 + count);
    for (i64 i = 0; i < count; i++)
      add_argument(call, (type == &PyList_Type ? PyList_GetItem : PyTuple_GetItem)(argument, i), is_operand);
  } else if (is_operand) {
    add_input(call, argument);
    add_to_key(call, is_float(argument));
  } else if (type == &PyLong_Type || type == &PyFloat_Type) {
    add_to_key(call, (i64)type);
    if (type == &PyLong_Type) add_to_key(call, PyLong_AsLongLong(argument));
    else add_to_key(call, (word){.real = PyFloat_AsDouble(argument)}.integer);
  } else {
    add_to_key(call, -(i64)argument); /* the recording keeps it alive, so no other object takes its address */
  }
}

/* Runs the launches in `table`, each with the addresses and numbers of this call put in. */
static int run_launches(const i64 *table, const word *sources, int is_long) {
  for (i64 left = *table++; left > 0; left--) {
    const i64 length = table[0], patches = table[1];
    word words[length];
    memcpy(words, table + 2, sizeof words);
    table += 2 + length;
    for (i64 i = 0; i < patches; i++, table += 2) words[table[0]].integer += sources[table[1]].integer;
    if (!call_kernel(words[0].pointer, words + 1, is_long)) return 0;
  }
  return 1;
}

/* A buffer like `model`, whose memory is the number of a source: an input, or else a new block. */
static Object *make_result(Object *model, const Call *call, Block **blocks) {
  if (model == python.none) return shared(model);
  const Buffer *like = (Buffer *)model;
  const i64 source = PyLong_AsLongLong(like->memory);
  if (source >= call->input_count) return new_buffer(&blocks[source - call->input_count]->head, like, like->offset);
  const Buffer *input = (Buffer *)call->inputs[source];
  Object *offset = PyNumber_Add(input->offset, like->offset);
  Object *result = offset ? new_buffer(input->memory, like, offset) : NULL;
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

static Object *replay(Object *recording, const Call *call) {
  const i64 *table = (const i64 *)PyBytes_AsString(PyTuple_GetItem(recording, 0)), wanted = *table++;
  word sources[call->input_count + wanted + 1];
  Block *blocks[wanted + 1];
  i64 bytes = 0, made = 0;
  for (i64 i = 0; i < call->input_count; i++)
    if (!to_word(call->inputs[i], &sources[i], &bytes)) return NULL;
  for (; made < wanted; made++) {
    const Buffer *purpose = (Buffer *)PyTuple_GetItem(PyTuple_GetItem(recording, 1), made);
    if (!(blocks[made] = new_block(table[made], purpose))) break;
    sources[call->input_count + made].pointer = blocks[made]->address;
    bytes += table[made];
  }
  const int has_run = made == wanted && run_launches(table + wanted, sources, bytes > LONG_LAUNCH_BYTES);
  Object *results = has_run ? make_results(PyTuple_GetItem(recording, 2), call, blocks) : NULL;
  while (made > 0) Py_DecRef(blocks[--made]);
  return results;
}

/* `self` is a `_Shortcut` of shortcuts.py. */
static Object *take_shortcut(Object *self, Object **args, i64 count, Object *keywords) {
  enum { METHOD, RECORDER, RECORDINGS, ARITY, OPERANDS };
  const i64 operands = PyLong_AsLongLong(PyTuple_GetItem(self, OPERANDS));
  Call call;
  call.key_length = call.input_count = 0;
  for (i64 i = 0; i < count; i++) add_argument(&call, args[i], i == operands);
  const int fits = call.key_length <= MAX_KEY && call.input_count <= MAX_INPUTS && !PyErr_Occurred();
  if (!fits || keywords || count > PyLong_AsLongLong(PyTuple_GetItem(self, ARITY))) {
    PyErr_Clear();
    return PyObject_Vectorcall(PyTuple_GetItem(self, METHOD), args, count, keywords);
  }

  Object *recordings = PyTuple_GetItem(self, RECORDINGS);
  Object *key = PyBytes_FromStringAndSize((const char *)call.key, call.key_length * sizeof(i64));
  if (!key) return NULL;
  Object *recording = shared(PyDict_GetItem(recordings, key));
  if (!recording && (recording = PyObject_Vectorcall(PyTuple_GetItem(self, RECORDER), args, count, NULL))) {
    if (PyDict_Size(recordings) >= MAX_RECORDINGS) PyDict_Clear(recordings);
    if (PyDict_SetItem(recordings, key, recording) < 0) PyErr_Clear();
  }
  Py_DecRef(key);
  Object *results = recording ? replay(recording, &call) : NULL;
  Py_DecRef(recording);
  return results;
}

EXPORT Object *tt_make_shortcut(Object *self) {
  static MethodDef definition = {"shortcut", take_shortcut, FASTCALL | KEYWORDS};
  return PyCFunction_NewEx(&definition, self, NULL);
}
