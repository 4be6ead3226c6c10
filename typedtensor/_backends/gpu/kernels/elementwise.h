/* Computes FORMULA, which reads and writes ELEMENT(x), for a run of up to RUN neighbours in each thread. */

#ifdef VECTOR

/* A run is one aligned load or store. STEP_x is 1, or 0 for an input that is the same all along the run. */
#define DECLARE(x)                                                                           \
  typedef struct ALIGNED(RUN * sizeof(TYPE_##x)) { TYPE_##x at[RUN]; } x##_vector; \
  x##_vector x##_run;
#define FETCH(x)                                                 \
  if (STEP_##x) x##_run = *(GLOBAL const x##_vector*)(x + p.x);  \
  else x##_run.at[0] = x[p.x];
#define FLUSH(x) *(GLOBAL x##_vector*)(x + p.x) = x##_run;
#define ELEMENT(x) x##_run.at[j * STEP_##x]

KERNEL {
  START_ELEMENT()
  EACH_BUFFER(DECLARE)
  EACH_INPUT(FETCH)
  UNROLL for (int j = 0; j < RUN; j++) {
    FORMULA
  }
  EACH_OUTPUT(FLUSH)
}

#else

#define ELEMENT(x) x[p.x + j * STEP_##x]

KERNEL {
  START_ELEMENT()
#if RUN == 1
  const idx length = 1;
#else
  const idx length = a.length - p.first < RUN ? a.length - p.first : RUN;
#endif
#if defined(SERIAL) && defined(LARGE)
  INDEPENDENT
#endif
  for (idx j = 0; j < length; j++) {
    FORMULA
  }
}

#endif
