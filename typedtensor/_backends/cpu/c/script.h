/* Runs a list of kernels, and stops at the first that fails. script.py writes the list.
 *
 * A script never changes, so threads may share it. Each block is copied and then patched with what is new in this
 * call: a buffer's address is added to an offset, and the bits of a number are added to 0.
 */

typedef struct {
  i64 word, value; /* places in the block and in `values` */
} Patch;

typedef struct {
  Kernel *kernel; /* NULL after the last */
  i64 words, patches;
  i64 rest[]; /* the block, and then its patches */
} Line;

typedef struct {
  const Line *script;
  i64 values[];
} Replay;

EXPORT Status tt_replay(const Replay *call) {
  for (const Line *line = call->script; line->kernel;) {
    i64 block[line->words + 1];
    memcpy(block, line->rest, line->words * sizeof(i64));
    const Patch *patches = (const Patch *)(line->rest + line->words);
    for (i64 i = 0; i < line->patches; i++) block[patches[i].word] += call->values[patches[i].value];
    Status status = line->kernel(block);
    if (status != OK) return status;
    line = (const Line *)(patches + line->patches);
  }
  return OK;
}
