format: 1                       # version of the workspace's files; leave as is
recipe: text_to_sql             # see `coevo recipes`
task: sql                       # it runs on no other
rounds: 2                       # raise it to continue a finished run
seed: 0                         # every random choice derives from it
control: none                   # or random_reward, format_only, frozen_challenger
sql:                            # The task's own settings.
  path: examples/garden.sqlite  # a SQLite or DuckDB file
  tables: []                    # and views to use; empty is all
  exclude: []                   # columns to hide, as TABLE.COLUMN
model:                          # Every role starts from this model.
  name: HuggingFaceTB/SmolLM2-135M-Instruct  # a Hugging Face name or a folder
tuning:                         # Which weights train.
  method: lora                  # lora or full
prompts:                        # `coevo plan --prompts` shows the result.
  style: examples               # paper, or examples for small models
  format: auto                  # chat, plain or template; auto is chat if the model has one
challenger:                     # The role that rewords questions.
  max_tokens: 48                # longest reply
solver:                         # The role that writes queries.
  max_tokens: 64                # longest reply
train_challenger:               # GRPO against the frozen solver's attempts.
  learning_rate: 0.0001         # for AdamW
  temperature: 0.7              # of the rollouts
  batches: 1                    # batches of rollouts per round
  prompts: 4                    # per batch
  samples: 4                    # replies per prompt: the GRPO group
  prompts_per_update: null      # per optimiser step; null is the whole batch
  kl: 0.0                       # weight of the KL to the round's first weights
generate:                       # Templates write the round's queries.
  questions: 48                 # written per round
  temperature: 0.7              # of the challenger
  reworded: 0.5                 # share of them that the challenger also rewords
vote:                           # The solver's attempts check a wording.
  samples: 4                    # solver replies per question
  temperature: 0.7              # of the solver
train_solver:                   # SFT on the templates' queries.
  learning_rate: 0.0015         # for AdamW
  warmup_steps: 2               # in which each round's learning rate rises from 0
  schedule: linear              # or linear, where the rate falls to 0 in each round
  temperature: 0.7              # of the rollouts
  steps: 60                     # optimiser steps per round
  examples: 12                  # per step
sandbox:                        # Where model-written code runs.
  isolation: sqlite             # sqlite runs only its queries; none lets any code do all that you can
practice:                       # Whether SFT or GRPO trains the solver.
  sft_rounds: 1                 # before GRPO takes over; null is all
  sft_questions: 800            # more in those rounds, which are not reworded
train_solver_grpo:              # GRPO on the kept questions.
  learning_rate: 0.0001         # for AdamW
  temperature: 0.7              # of the rollouts
  batches: 1                    # batches of rollouts per round
  prompts: 8                    # per batch
  samples: 6                    # replies per prompt: the GRPO group
  prompts_per_update: 4         # per optimiser step; null is the whole batch
eval:                           # Held-out questions, scored after every round.
  datasets: [examples/garden_test.jsonl]  # test sets: built-in names, files or hub names
  validation: []                # sets to tune settings and choose `best` on
  limit: null                   # questions per set; null is all
  samples: 2                    # sampled replies per question, beside the greedy one
  metric: accuracy              # the headline, such as accuracy, pass@K or f1
compute:                        # How the work is done. A change here reruns nothing.
  device: auto                  # auto, cpu, mps or cuda
  sample_batch: 144             # sequences that transformers samples at once; null fits the memory
  train_batch: 16               # a backward pass holds the tokens of this many episodes; null fits the memory
