# Written by `coevo plan` from params.yaml. Edits here are lost.
stages:
  check_0:
    cmd: coevo stage check --round 0 --stamp efd50ec5
    deps: [params.yaml, examples/garden.sqlite, examples/garden_test.jsonl]
    outs: [rounds/checked: {cache: false}]
  load_data_0:
    cmd: coevo stage load_data --round 0 --stamp v4-deada89b
    deps: [rounds/checked, examples/garden_test.jsonl, examples/garden.sqlite]
    params: [task, eval.datasets, eval.validation, sql]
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
    cmd: coevo stage evaluate --round 0 --stamp v10-ecef399f
    deps: [rounds/model.json, rounds/held_out.parquet, examples/garden.sqlite]
    params: [recipe, task, prompts, solver, eval, sandbox, sql]
    outs: [rounds/0/evals.parquet, rounds/0/marks.parquet, rounds/0/protocols.parquet, rounds/0/scores.parquet, rounds/0/baselines.parquet, rounds/0/baseline_evals.parquet, rounds/0/baseline_marks.parquet]
  track_0:
    cmd: coevo stage track --round 0 --stamp v2-a89e83cd
    deps: [rounds/model.json, rounds/held_out.parquet, rounds/0/evals.parquet, rounds/0/marks.parquet, rounds/0/protocols.parquet, rounds/0/scores.parquet, rounds/0/baselines.parquet, rounds/0/baseline_evals.parquet, rounds/0/baseline_marks.parquet, examples/garden.sqlite]
    params: [recipe, task, seed, control, model, tuning, prompts, solver, train_solver, eval, sandbox, practice, challenger, train_challenger, generate, vote, train_solver_grpo, sql]
    outs: [rounds/0/metrics.json, rounds/0/curve.csv]
  train_challenger_1:
    cmd: coevo stage train_challenger --round 1 --stamp v9-86d7db34
    deps: [rounds/model.json, rounds/loaded, examples/garden.sqlite]
    params: [recipe, task, seed, prompts, sandbox, control, tuning, challenger, train_challenger, solver, vote, sql]
    outs: [rounds/1/challenger, rounds/1/challenger_rollouts.parquet, rounds/1/challenger_steps.parquet, rounds/1/challenger_questions.parquet, rounds/1/challenger_attempts.parquet, rounds/1/challenger_votes.parquet]
  generate_1:
    cmd: coevo stage generate --round 1 --stamp v9-3fbb47a5
    deps: [rounds/model.json, rounds/1/challenger, rounds/loaded, examples/garden.sqlite]
    params: [recipe, task, seed, prompts, sandbox, generate, challenger, practice, vote, sql]
    outs: [rounds/1/questions.parquet]
  solve_1:
    cmd: coevo stage solve --round 1 --stamp v9-9158f7cb
    deps: [rounds/model.json, rounds/1/questions.parquet, rounds/loaded, examples/garden.sqlite]
    params: [recipe, task, seed, prompts, sandbox, solver, practice, generate, vote, sql]
    outs: [rounds/1/attempts.parquet]
  verify_1:
    cmd: coevo stage verify --round 1 --stamp v9-0d992da8
    deps: [rounds/1/questions.parquet, rounds/1/attempts.parquet, rounds/loaded, examples/garden.sqlite]
    params: [recipe, task, seed, prompts, sandbox, vote, sql]
    outs: [rounds/1/votes.parquet]
  filter_1:
    cmd: coevo stage filter --round 1 --stamp v9-7bc6f486
    deps: [rounds/1/questions.parquet, rounds/1/votes.parquet, rounds/loaded, examples/garden.sqlite]
    params: [recipe, task, seed, prompts, sandbox, practice, vote, sql]
    outs: [rounds/1/curriculum.parquet]
  train_solver_1:
    cmd: coevo stage train_solver --round 1 --stamp v9-8e87e5a3
    deps: [rounds/model.json, rounds/1/curriculum.parquet, rounds/loaded, examples/garden.sqlite]
    params: [recipe, task, seed, prompts, sandbox, control, tuning, solver, train_solver, practice, train_solver_grpo, vote, sql]
    outs: [rounds/1/solver, rounds/1/solver_rollouts.parquet, rounds/1/solver_steps.parquet, rounds/1/solver_questions.parquet, rounds/1/solver_attempts.parquet, rounds/1/solver_votes.parquet]
  evaluate_1:
    cmd: coevo stage evaluate --round 1 --stamp v10-ecef399f
    deps: [rounds/model.json, rounds/1/solver, rounds/held_out.parquet, rounds/1/curriculum.parquet, rounds/0/marks.parquet, rounds/0/protocols.parquet, rounds/0/baselines.parquet, rounds/0/baseline_marks.parquet, examples/garden.sqlite]
    params: [recipe, task, prompts, solver, eval, sandbox, sql]
    outs: [rounds/1/evals.parquet, rounds/1/marks.parquet, rounds/1/protocols.parquet, rounds/1/scores.parquet]
  watch_1:
    cmd: coevo stage watch --round 1 --stamp v8-4fd4ed2b
    deps: [rounds/1/questions.parquet, rounds/1/attempts.parquet, rounds/1/votes.parquet, rounds/1/curriculum.parquet, rounds/1/challenger_steps.parquet, rounds/1/solver_steps.parquet, rounds/0/marks.parquet, rounds/1/marks.parquet, rounds/0/scores.parquet, rounds/1/scores.parquet, rounds/1/protocols.parquet]
    outs: [rounds/1/health.parquet, rounds/1/alarms.parquet, rounds/1/gates.parquet]
  track_1:
    cmd: coevo stage track --round 1 --stamp v2-a89e83cd
    deps: [rounds/model.json, rounds/1/challenger, rounds/1/challenger_rollouts.parquet, rounds/1/challenger_steps.parquet, rounds/1/challenger_questions.parquet, rounds/1/challenger_attempts.parquet, rounds/1/challenger_votes.parquet, rounds/1/questions.parquet, rounds/1/attempts.parquet, rounds/1/votes.parquet, rounds/1/curriculum.parquet, rounds/1/solver, rounds/1/solver_rollouts.parquet, rounds/1/solver_steps.parquet, rounds/1/solver_questions.parquet, rounds/1/solver_attempts.parquet, rounds/1/solver_votes.parquet, rounds/1/evals.parquet, rounds/1/marks.parquet, rounds/1/protocols.parquet, rounds/1/scores.parquet, rounds/1/health.parquet, rounds/1/alarms.parquet, rounds/1/gates.parquet, rounds/0/scores.parquet, examples/garden.sqlite]
    params: [recipe, task, seed, control, model, tuning, prompts, solver, train_solver, eval, sandbox, practice, challenger, train_challenger, generate, vote, train_solver_grpo, sql]
    outs: [rounds/1/metrics.json, rounds/1/curve.csv]
  train_challenger_2:
    cmd: coevo stage train_challenger --round 2 --stamp v9-86d7db34
    deps: [rounds/model.json, rounds/1/challenger, rounds/1/solver, rounds/loaded, examples/garden.sqlite]
    params: [recipe, task, seed, prompts, sandbox, control, tuning, challenger, train_challenger, solver, vote, sql]
    outs: [rounds/2/challenger, rounds/2/challenger_rollouts.parquet, rounds/2/challenger_steps.parquet, rounds/2/challenger_questions.parquet, rounds/2/challenger_attempts.parquet, rounds/2/challenger_votes.parquet]
  generate_2:
    cmd: coevo stage generate --round 2 --stamp v9-3fbb47a5
    deps: [rounds/model.json, rounds/2/challenger, rounds/loaded, examples/garden.sqlite]
    params: [recipe, task, seed, prompts, sandbox, generate, challenger, practice, vote, sql]
    outs: [rounds/2/questions.parquet]
  solve_2:
    cmd: coevo stage solve --round 2 --stamp v9-9158f7cb
    deps: [rounds/model.json, rounds/1/solver, rounds/2/questions.parquet, rounds/loaded, examples/garden.sqlite]
    params: [recipe, task, seed, prompts, sandbox, solver, practice, generate, vote, sql]
    outs: [rounds/2/attempts.parquet]
  verify_2:
    cmd: coevo stage verify --round 2 --stamp v9-0d992da8
    deps: [rounds/2/questions.parquet, rounds/2/attempts.parquet, rounds/loaded, examples/garden.sqlite]
    params: [recipe, task, seed, prompts, sandbox, vote, sql]
    outs: [rounds/2/votes.parquet]
  filter_2:
    cmd: coevo stage filter --round 2 --stamp v9-7bc6f486
    deps: [rounds/2/questions.parquet, rounds/2/votes.parquet, rounds/loaded, examples/garden.sqlite]
    params: [recipe, task, seed, prompts, sandbox, practice, vote, sql]
    outs: [rounds/2/curriculum.parquet]
  train_solver_2:
    cmd: coevo stage train_solver --round 2 --stamp v9-8e87e5a3
    deps: [rounds/model.json, rounds/1/solver, rounds/2/curriculum.parquet, rounds/loaded, examples/garden.sqlite]
    params: [recipe, task, seed, prompts, sandbox, control, tuning, solver, train_solver, practice, train_solver_grpo, vote, sql]
    outs: [rounds/2/solver, rounds/2/solver_rollouts.parquet, rounds/2/solver_steps.parquet, rounds/2/solver_questions.parquet, rounds/2/solver_attempts.parquet, rounds/2/solver_votes.parquet]
  evaluate_2:
    cmd: coevo stage evaluate --round 2 --stamp v10-ecef399f
    deps: [rounds/model.json, rounds/2/solver, rounds/held_out.parquet, rounds/1/curriculum.parquet, rounds/2/curriculum.parquet, rounds/0/marks.parquet, rounds/0/protocols.parquet, rounds/0/baselines.parquet, rounds/0/baseline_marks.parquet, examples/garden.sqlite]
    params: [recipe, task, prompts, solver, eval, sandbox, sql]
    outs: [rounds/2/evals.parquet, rounds/2/marks.parquet, rounds/2/protocols.parquet, rounds/2/scores.parquet]
  watch_2:
    cmd: coevo stage watch --round 2 --stamp v8-4fd4ed2b
    deps: [rounds/1/questions.parquet, rounds/2/questions.parquet, rounds/2/attempts.parquet, rounds/2/votes.parquet, rounds/2/curriculum.parquet, rounds/1/challenger_steps.parquet, rounds/1/solver_steps.parquet, rounds/2/challenger_steps.parquet, rounds/2/solver_steps.parquet, rounds/0/marks.parquet, rounds/1/marks.parquet, rounds/2/marks.parquet, rounds/0/scores.parquet, rounds/1/scores.parquet, rounds/2/scores.parquet, rounds/2/protocols.parquet, rounds/1/health.parquet, rounds/1/gates.parquet]
    outs: [rounds/2/health.parquet, rounds/2/alarms.parquet, rounds/2/gates.parquet]
  track_2:
    cmd: coevo stage track --round 2 --stamp v2-a89e83cd
    deps: [rounds/model.json, rounds/2/challenger, rounds/2/challenger_rollouts.parquet, rounds/2/challenger_steps.parquet, rounds/2/challenger_questions.parquet, rounds/2/challenger_attempts.parquet, rounds/2/challenger_votes.parquet, rounds/2/questions.parquet, rounds/2/attempts.parquet, rounds/2/votes.parquet, rounds/2/curriculum.parquet, rounds/2/solver, rounds/2/solver_rollouts.parquet, rounds/2/solver_steps.parquet, rounds/2/solver_questions.parquet, rounds/2/solver_attempts.parquet, rounds/2/solver_votes.parquet, rounds/2/evals.parquet, rounds/2/marks.parquet, rounds/2/protocols.parquet, rounds/2/scores.parquet, rounds/2/health.parquet, rounds/2/alarms.parquet, rounds/2/gates.parquet, rounds/0/scores.parquet, rounds/1/scores.parquet, examples/garden.sqlite]
    params: [recipe, task, seed, control, model, tuning, prompts, solver, train_solver, eval, sandbox, practice, challenger, train_challenger, generate, vote, train_solver_grpo, sql]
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
