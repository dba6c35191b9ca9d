# Written by `coevo plan` from params.yaml. Edits here are lost.
stages:
  check_0:
    cmd: coevo stage check --round 0 --stamp 746064ae
    deps: [params.yaml]
    outs: [rounds/checked: {cache: false}]
  load_data_0:
    cmd: coevo stage load_data --round 0 --stamp v4-be406ae1
    deps: [rounds/checked]
    params: [eval.datasets, eval.validation]
    outs: [rounds/held_out.parquet]
  check_data_0:
    cmd: coevo stage check_data --round 0 --stamp v1-4fd4ed2b
    deps: [rounds/held_out.parquet]
    outs: [rounds/loaded]
  pin_model_0:
    cmd: coevo stage pin_model --round 0 --stamp v1-39f87c67
    deps: [rounds/checked]
    params: [model]
    outs: [rounds/model.json]
  evaluate_0:
    cmd: coevo stage evaluate --round 0 --stamp v6-58789d98
    deps: [rounds/model.json, rounds/held_out.parquet]
    params: [recipe, prompts, solver, eval]
    outs: [rounds/0/evals.parquet, rounds/0/marks.parquet, rounds/0/protocols.parquet, rounds/0/scores.parquet]
  track_0:
    cmd: coevo stage track --round 0 --stamp v2-4658094b
    deps: [rounds/model.json, rounds/held_out.parquet, rounds/0/evals.parquet, rounds/0/marks.parquet, rounds/0/protocols.parquet, rounds/0/scores.parquet]
    params: [recipe, seed, control, model, tuning, prompts, solver, train_solver, eval, challenger, train_challenger, generate, vote, reward, filter]
    outs: [rounds/0/metrics.json, rounds/0/curve.csv]
  train_challenger_1:
    cmd: coevo stage train_challenger --round 1 --stamp v6-23fa68fe
    deps: [rounds/model.json]
    params: [recipe, seed, control, tuning, prompts, solver, reward, challenger, vote, train_challenger]
    outs: [rounds/1/challenger, rounds/1/challenger_rollouts.parquet, rounds/1/challenger_steps.parquet]
  generate_1:
    cmd: coevo stage generate --round 1 --stamp v6-bfe8776f
    deps: [rounds/model.json, rounds/1/challenger]
    params: [recipe, seed, prompts, challenger, generate]
    outs: [rounds/1/questions.parquet]
  solve_1:
    cmd: coevo stage solve --round 1 --stamp v5-dac29f1c
    deps: [rounds/model.json, rounds/1/questions.parquet]
    params: [recipe, seed, prompts, solver, vote]
    outs: [rounds/1/attempts.parquet]
  verify_1:
    cmd: coevo stage verify --round 1 --stamp v5-d6cbf35d
    deps: [rounds/1/attempts.parquet, rounds/1/questions.parquet]
    params: [recipe, vote]
    outs: [rounds/1/votes.parquet]
  filter_1:
    cmd: coevo stage filter --round 1 --stamp v5-ebd8f782
    deps: [rounds/1/questions.parquet, rounds/1/votes.parquet, rounds/loaded]
    params: [recipe, seed, vote, filter]
    outs: [rounds/1/curriculum.parquet]
  train_solver_1:
    cmd: coevo stage train_solver --round 1 --stamp v6-50178211
    deps: [rounds/model.json, rounds/1/curriculum.parquet]
    params: [recipe, seed, control, tuning, prompts, solver, reward, train_solver]
    outs: [rounds/1/solver, rounds/1/solver_rollouts.parquet, rounds/1/solver_steps.parquet]
  evaluate_1:
    cmd: coevo stage evaluate --round 1 --stamp v6-58789d98
    deps: [rounds/model.json, rounds/1/solver, rounds/held_out.parquet, rounds/0/marks.parquet, rounds/0/protocols.parquet, rounds/1/curriculum.parquet]
    params: [recipe, prompts, solver, eval]
    outs: [rounds/1/evals.parquet, rounds/1/marks.parquet, rounds/1/protocols.parquet, rounds/1/scores.parquet]
  watch_1:
    cmd: coevo stage watch --round 1 --stamp v5-4fd4ed2b
    deps: [rounds/1/questions.parquet, rounds/1/attempts.parquet, rounds/1/votes.parquet, rounds/1/curriculum.parquet, rounds/1/challenger_steps.parquet, rounds/1/solver_steps.parquet, rounds/0/marks.parquet, rounds/1/scores.parquet]
    outs: [rounds/1/health.parquet, rounds/1/alarms.parquet]
  track_1:
    cmd: coevo stage track --round 1 --stamp v2-4658094b
    deps: [rounds/model.json, rounds/1/challenger, rounds/1/challenger_rollouts.parquet, rounds/1/challenger_steps.parquet, rounds/1/questions.parquet, rounds/1/attempts.parquet, rounds/1/votes.parquet, rounds/1/curriculum.parquet, rounds/1/solver, rounds/1/solver_rollouts.parquet, rounds/1/solver_steps.parquet, rounds/1/evals.parquet, rounds/1/marks.parquet, rounds/1/protocols.parquet, rounds/1/scores.parquet, rounds/1/health.parquet, rounds/1/alarms.parquet, rounds/0/scores.parquet]
    params: [recipe, seed, control, model, tuning, prompts, solver, train_solver, eval, challenger, train_challenger, generate, vote, reward, filter]
    outs: [rounds/1/metrics.json, rounds/1/curve.csv]
  train_challenger_2:
    cmd: coevo stage train_challenger --round 2 --stamp v6-23fa68fe
    deps: [rounds/model.json, rounds/1/challenger, rounds/1/solver]
    params: [recipe, seed, control, tuning, prompts, solver, reward, challenger, vote, train_challenger]
    outs: [rounds/2/challenger, rounds/2/challenger_rollouts.parquet, rounds/2/challenger_steps.parquet]
  generate_2:
    cmd: coevo stage generate --round 2 --stamp v6-bfe8776f
    deps: [rounds/model.json, rounds/2/challenger]
    params: [recipe, seed, prompts, challenger, generate]
    outs: [rounds/2/questions.parquet]
  solve_2:
    cmd: coevo stage solve --round 2 --stamp v5-dac29f1c
    deps: [rounds/model.json, rounds/1/solver, rounds/2/questions.parquet]
    params: [recipe, seed, prompts, solver, vote]
    outs: [rounds/2/attempts.parquet]
  verify_2:
    cmd: coevo stage verify --round 2 --stamp v5-d6cbf35d
    deps: [rounds/2/attempts.parquet, rounds/2/questions.parquet]
    params: [recipe, vote]
    outs: [rounds/2/votes.parquet]
  filter_2:
    cmd: coevo stage filter --round 2 --stamp v5-ebd8f782
    deps: [rounds/2/questions.parquet, rounds/2/votes.parquet, rounds/loaded]
    params: [recipe, seed, vote, filter]
    outs: [rounds/2/curriculum.parquet]
  train_solver_2:
    cmd: coevo stage train_solver --round 2 --stamp v6-50178211
    deps: [rounds/model.json, rounds/1/solver, rounds/2/curriculum.parquet]
    params: [recipe, seed, control, tuning, prompts, solver, reward, train_solver]
    outs: [rounds/2/solver, rounds/2/solver_rollouts.parquet, rounds/2/solver_steps.parquet]
  evaluate_2:
    cmd: coevo stage evaluate --round 2 --stamp v6-58789d98
    deps: [rounds/model.json, rounds/2/solver, rounds/held_out.parquet, rounds/0/marks.parquet, rounds/0/protocols.parquet, rounds/1/curriculum.parquet, rounds/2/curriculum.parquet]
    params: [recipe, prompts, solver, eval]
    outs: [rounds/2/evals.parquet, rounds/2/marks.parquet, rounds/2/protocols.parquet, rounds/2/scores.parquet]
  watch_2:
    cmd: coevo stage watch --round 2 --stamp v5-4fd4ed2b
    deps: [rounds/1/questions.parquet, rounds/2/questions.parquet, rounds/2/attempts.parquet, rounds/2/votes.parquet, rounds/2/curriculum.parquet, rounds/1/challenger_steps.parquet, rounds/1/solver_steps.parquet, rounds/2/challenger_steps.parquet, rounds/2/solver_steps.parquet, rounds/1/marks.parquet, rounds/2/scores.parquet, rounds/1/health.parquet]
    outs: [rounds/2/health.parquet, rounds/2/alarms.parquet]
  track_2:
    cmd: coevo stage track --round 2 --stamp v2-4658094b
    deps: [rounds/model.json, rounds/2/challenger, rounds/2/challenger_rollouts.parquet, rounds/2/challenger_steps.parquet, rounds/2/questions.parquet, rounds/2/attempts.parquet, rounds/2/votes.parquet, rounds/2/curriculum.parquet, rounds/2/solver, rounds/2/solver_rollouts.parquet, rounds/2/solver_steps.parquet, rounds/2/evals.parquet, rounds/2/marks.parquet, rounds/2/protocols.parquet, rounds/2/scores.parquet, rounds/2/health.parquet, rounds/2/alarms.parquet, rounds/0/scores.parquet, rounds/1/scores.parquet]
    params: [recipe, seed, control, model, tuning, prompts, solver, train_solver, eval, challenger, train_challenger, generate, vote, reward, filter]
    outs: [rounds/2/metrics.json, rounds/2/curve.csv]
metrics:
- rounds/0/metrics.json
- rounds/1/metrics.json
- rounds/2/metrics.json
plots:
- headline:
    x: round
    y:
      rounds/2/curve.csv:
      - test
    y_label: score
