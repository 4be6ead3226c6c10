"""What every op stands on. Read it in this order.

| module | its job |
| --- | --- |
| `primitive`, `primitives` | the record that defines a primitive, and the table of them |
| `tensor`, `tape` | a tensor's fields, and the ghost that stands for it on a tape |
| `apply` | the one function that every op ends in |
| `backward` | the backward pass |
| `variables` | parameters and buffers, which are the only tensors that change |
| `context` | what a thread is in the middle of: a capture, a transform or a recomputation |
| `autocast` | products that may round their operands |
| `deferred` | tensors that are not computed until they are needed |
| `origins` | where a parameter met an untraced input, for the error that may follow |
"""
