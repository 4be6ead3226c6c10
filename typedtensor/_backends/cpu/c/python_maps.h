/* Builtins that stand in for `elementwise.map` and `elementwise.write`, the most frequent calls of eager mode.
 *
 * They look up the plan that Python made for the same formula and layouts, and ask Python only if there is none. A
 * key is the formula's address and, for each operand, its type or else its dtype, shape and strides.
 */

enum { PLAN_SLOTS = 4096, MAX_KEY = 512 };

typedef struct {
  Object *formula; /* held, so that no other formula takes its address */
  Object *strides; /* of a map's result, whose size is `bytes` */
  i64 bytes, is_packed;
  i64 key_length, block_length;
  i64 words[];     /* the key, and then the block up to the slots' values */
} Plan;

static Plan *plans[PLAN_SLOTS];

typedef struct {
  i64 length, words[MAX_KEY];
} Key;

/* A key that is too long is left with a length past MAX_KEY. */
FN void add_word(Key *key, i64 value) { key->words[key->length++ % MAX_KEY] = value; }

static void add_dims(Key *key, Object *dims) {
  const i64 rank = PyTuple_Size(dims);
  add_word(key, rank);
  for (i64 axis = 0; axis < rank; axis++) add_word(key, PyLong_AsLongLong(PyTuple_GetItem(dims, axis)));
}

static void add_operands(Key *key, Object *operands) {
  for (i64 i = 0, count = PyTuple_Size(operands); i < count; i++) {
    Buffer *operand = (Buffer *)PyTuple_GetItem(operands, i);
    if (operand->head.type != python.buffer_type) {
      add_word(key, is_float(&operand->head));
      continue;
    }
    add_word(key, (i64)operand->dtype);
    add_dims(key, operand->shape);
    if (operand->packed == python.yes) add_word(key, -1);
    else add_dims(key, operand->strides);
  }
}

static Plan **slot_for(const Key *key) {
  u64 hash = 0;
  for (i64 i = 0; i < least(key->length, MAX_KEY); i++) hash = (hash << 7 | hash >> 57) + key->words[i];
  return &plans[(hash * 0x9E3779B97F4A7C15u >> 32) % PLAN_SLOTS];
}

/* Calls the planner with the builtin's own arguments. It returns (block, strides, bytes, is_packed). */
static Plan *make_plan(Object *planner, Object **args, i64 count, const Key *key) {
  Object *made = PyObject_CallFunction(planner, count == 4 ? "OOOO" : "OOO", args[0], args[1], args[2], args[count - 1]);
  if (!made) return NULL;
  Object *block = PyTuple_GetItem(made, 0);
  const i64 key_length = key->length > MAX_KEY ? 0 : key->length, block_length = PyTuple_Size(block);
  Plan *plan = malloc(sizeof(Plan) + (key_length + block_length) * sizeof(i64));
  if (plan) {
    *plan = (Plan){.formula = shared(args[0]), .strides = shared(PyTuple_GetItem(made, 1))};
    plan->bytes = PyLong_AsLongLong(PyTuple_GetItem(made, 2));
    plan->is_packed = PyTuple_GetItem(made, 3) == python.yes;
    plan->key_length = key_length;
    plan->block_length = block_length;
    memcpy(plan->words, key->words, key_length * sizeof(i64));
    for (i64 i = 0; i < block_length; i++) plan->words[key_length + i] = PyLong_AsLongLong(PyTuple_GetItem(block, i));
  }
  Py_DecRef(made);
  return plan ? plan : (Plan *)PyErr_NoMemory();
}

/* The plan is good only until any Python code runs, since that may replace it. */
static Plan *find_plan(Object *planner, Object **args, i64 count, const Key *key) {
  if (PyErr_Occurred()) PyErr_Clear(); /* a size past 64 bits, which the planner will refuse */
  Plan **slot = slot_for(key), *plan = *slot;
  if (plan && plan->key_length == key->length && !memcmp(plan->words, key->words, key->length * sizeof(i64))) return plan;
  if (!(plan = make_plan(planner, args, count, key))) return NULL;
  while (*slot) {
    Plan *old = *slot;
    *slot = NULL;
    Py_DecRef(old->formula);
    Py_DecRef(old->strides);
    free(old);
  }
  return *slot = plan;
}

static int to_words(Object *operands, word *to, i64 *bytes) {
  for (i64 i = 0, count = PyTuple_Size(operands); i < count; i++)
    if (!to_word(PyTuple_GetItem(operands, i), to + i, bytes)) return 0;
  return 1;
}

static Object *map_tuple(Object *planner, Object **args, Object *operands) {
  Key key;
  key.length = 0;
  add_word(&key, (i64)args[0]);
  add_word(&key, (i64)args[3]);
  add_dims(&key, args[2]);
  add_operands(&key, operands);
  const Plan *plan = find_plan(planner, args, 4, &key);
  if (!plan) return NULL;

  const i64 length = plan->block_length, count = PyTuple_Size(operands), is_packed = plan->is_packed;
  i64 bytes = plan->bytes;
  word block[length + count + 1];
  memcpy(block, plan->words + plan->key_length, length * sizeof(word));
  Object *strides = shared(plan->strides);
  Buffer *out = new_buffer(args[2], strides, args[3], bytes, is_packed);
  Py_DecRef(strides);
  if (!out || length == 0) return (Object *)out;
  block[length + count].pointer = ((Block *)out->memory)->address;
  if (to_words(operands, block + length, &bytes) && call((Kernel *)tt_map, block, bytes > LONG_LAUNCH_BYTES))
    return &out->head;
  Py_DecRef(out);
  return NULL;
}

static Object *write_tuples(Object *planner, Object **args, Object *operands, Object *outputs) {
  Key key;
  key.length = 0;
  add_word(&key, (i64)args[0]);
  add_word(&key, 0); /* where a map has its dtype */
  add_operands(&key, operands);
  add_word(&key, -1);
  add_operands(&key, outputs);
  const Plan *plan = find_plan(planner, args, 3, &key);
  if (!plan) return NULL;

  const i64 length = plan->block_length, count = PyTuple_Size(operands);
  if (length == 0) return shared(python.none);
  i64 bytes = 0;
  word block[length + count + PyTuple_Size(outputs)];
  memcpy(block, plan->words + plan->key_length, length * sizeof(word));
  if (!to_words(operands, block + length, &bytes) || !to_words(outputs, block + length + count, &bytes)) return NULL;
  return call((Kernel *)tt_map, block, bytes > LONG_LAUNCH_BYTES) ? shared(python.none) : NULL;
}

/* map(formula, operands, shape, dtype) */
static Object *map_now(Object *planner, Object **args, i64 count) {
  if (count != 4) return PyErr_Format(PyExc_TypeError, "map takes a formula, operands, a shape and a dtype");
  Object *operands = PySequence_Tuple(args[1]);
  Object *result = operands ? map_tuple(planner, args, operands) : NULL;
  Py_DecRef(operands);
  return result;
}

/* write(formula, operands, outputs) */
static Object *write_now(Object *planner, Object **args, i64 count) {
  if (count != 3) return PyErr_Format(PyExc_TypeError, "write takes a formula, operands and outputs");
  Object *operands = PySequence_Tuple(args[1]), *outputs = operands ? PySequence_Tuple(args[2]) : NULL;
  Object *result = outputs ? write_tuples(planner, args, operands, outputs) : NULL;
  Py_DecRef(operands);
  Py_DecRef(outputs);
  return result;
}

EXPORT Object *tt_make_map(Object *planner) {
  static MethodDef definition = {"map", map_now, FASTCALL};
  return PyCFunction_NewEx(&definition, planner, NULL);
}

EXPORT Object *tt_make_write(Object *planner) {
  static MethodDef definition = {"write", write_now, FASTCALL};
  return PyCFunction_NewEx(&definition, planner, NULL);
}
