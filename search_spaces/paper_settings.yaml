# The settings that the authors released (DAMO-NLP-SG/IE-E2H), where they differ from `default`.
# They released none for ASQP. Those four datasets, like a user's own, take `default`: a point
# of the paper's search space (Appendix A.2) that has not been tuned for them.
base:
  default:
    {lr: 3.0e-4, m: 2, batch_size: 64, epochs: {easy: 25, hard: 50, main: 50}, empty_ratio: 0.1, noise: 0, warmup: 0}
  conll03: {lr: 1.0e-4, m: 3, epochs: {easy: 15, hard: 30, main: 30}}
  ace04-ent: {lr: 1.0e-4}
  ace05-ent: {lr: 1.0e-4, m: 1}
  conll04: {lr: 1.0e-4, m: 3, empty_ratio: 0.5, noise: 0.1, warmup: 0.06}
  ace05-rel: {lr: 1.0e-4, noise: 0.1}
  scierc: {m: 1, noise: 0.1}
  ace05-e: {lr: 1.0e-4, m: 1, noise: 0.1}
  ace05-e-plus: {lr: 1.0e-4, m: 1, epochs: {easy: 15, hard: 30, main: 30}, noise: 0.1}
  casie: {lr: 1.0e-4, m: 3, empty_ratio: 0.3, noise: 0.1}
  rest14: {}
  laptop14: {lr: 1.0e-4, m: 3, empty_ratio: 0.3}
  rest15-aste: {m: 1}
  rest16-aste: {m: 1, empty_ratio: 0.3}
large:
  default:
    {lr: 1.0e-4, m: 2, batch_size: 32, epochs: {easy: 25, hard: 50, main: 50}, empty_ratio: 0.1, noise: 0, warmup: 0}
  conll03: {lr: 5.0e-5, m: 1, epochs: {easy: 15, hard: 30, main: 30}, noise: 0.1}
  ace04-ent: {noise: 0.1}
  ace05-ent: {lr: 5.0e-5, m: 1, noise: 0.1}
  conll04: {m: 1, empty_ratio: 0.5, noise: 0.1}
  ace05-rel: {m: 1, noise: 0.1}
  scierc: {empty_ratio: 0.3, noise: 0.1, warmup: 0.06}
  ace05-e: {lr: 5.0e-5, m: 1, noise: 0.1}
  ace05-e-plus: {m: 1, epochs: {easy: 15, hard: 30, main: 30}, noise: 0.3}
  casie: {m: 1, empty_ratio: 0.3, noise: 0.1}
  rest14: {}
  laptop14: {m: 3, empty_ratio: 0.3}
  rest15-aste: {m: 3, empty_ratio: 0.3}
  rest16-aste: {m: 3, empty_ratio: 0.3}
