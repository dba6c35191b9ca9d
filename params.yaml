format: 1                       # version of the workspace's files; leave as is
recipe: r_zero                  # see `coevo recipes`
rounds: 2                       # raise it to continue a finished run
seed: 0                         # every random choice derives from it
control: none                   # or random_reward, format_only, frozen_challenger
model:                          # Every role starts from this model.
  name: HuggingFaceTB/SmolLM2-135M-Instruct  # a Hugging Face name or a folder
tuning:                         # Which weights train.
  method: lora                  # lora or full
prompts:                        # `coevo plan --prompts` shows the result.
  style: examples               # paper, or examples for small models
  format: auto                  # chat, plain or template; auto is chat if the model has one
challenger:                     # The role that writes questions.
  max_tokens: 64                # longest reply
  topic: null                   # what its questions are about; null is maths
  examples: []                  # a few questions of the kind you want
solver:                         # The role that answers questions.
  max_tokens: 80                # longest reply
train_challenger:               # GRPO against the frozen solver's votes.
  learning_rate: 0.0001         # for AdamW
  temperature: 0.8              # of the rollouts
  batches: 1                    # batches of rollouts per round
  prompts: 2                    # per batch
  samples: 4                    # replies per prompt: the GRPO group
  prompts_per_update: 1         # per optimiser step; null is the whole batch
generate:                       # The trained challenger writes the round's questions.
  questions: 24                 # written per round
  temperature: 0.7              # of the challenger
vote:                           # The solver's commonest answer becomes the label.
  samples: 6                    # solver replies per question
  temperature: 0.5              # of the solver
  max_abstentions: 0.5          # a vote with a larger share of non-answers is void
train_solver:                   # GRPO on the kept questions and their labels.
  learning_rate: 0.0003         # for AdamW
  temperature: 0.8              # of the rollouts
  batches: 1                    # batches of rollouts per round
  prompts: 4                    # per batch
  samples: 8                    # replies per prompt: the GRPO group
  prompts_per_update: 2         # per optimiser step; null is the whole batch
reward:                         # What the two roles are rewarded for.
  form: paper                   # paper, or the released code's
  merge_templates: true         # questions that differ only in numbers repeat
filter:                         # The solver trains on questions with agreement in this band.
  low: 0.5                      # least agreement
  high: 1.0                     # most agreement
  drop_duplicates: true         # keep only the first copy of a question
eval:                           # Held-out questions, scored after every round.
  datasets: [word_problems]     # test sets: built-in names, files or hub names
  validation: []                # sets to tune settings and choose `best` on
  limit: 32                     # questions per set; null is all
  samples: 2                    # sampled replies per question, beside the greedy one
  metric: accuracy              # the headline, such as accuracy, pass@K or f1
compute:                        # How the work is done. A change here reruns nothing.
  device: auto                  # auto, cpu, mps or cuda
  sample_batch: 144             # sequences that transformers samples at once; null fits the memory
  gradient_checkpointing: true  # recompute activations to save memory
