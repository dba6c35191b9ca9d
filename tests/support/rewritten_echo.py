"""The recipe of the stored Echo workspace, as its author would rewrite it for phases."""

from coevo.extend import Given, Recipe, Role, Settings, Shared, Trained, Training, Update, setting


class EchoSettings(Settings):
    given: Given = setting(Given(), "The pool starts with these.")
    challenger: Role = setting(Role(max_tokens=56), "The policy as the writer of questions.")
    train_solver: Training = setting(
        Training(batches=1, prompts=4, samples=4, prompts_per_update=None, learning_rate=1e-4),
        "One update for both roles.",
    )


class Echo(Recipe):
    summary = "One policy rewrites questions so that it is unsure of them."
    source = "this page"
    schema = EchoSettings
    presets = {"smoke": {"solver": {"max_tokens": 56}}}
    roles = {"challenger": Shared(), "solver": Trained()}
    needs = ("votes", "variants", "pool")
    phases = [Update("solver", "play", over="pool", per="item")]

    def challenger_prompt(self, question):
        return self.task.variant_prompt("Write a harder problem.", question)

    async def play(self, run, old):
        question = await run.ask("challenger", self.challenger_prompt(old.text), old)
        if not run.decide(question):
            return run.reward(question, 0.0, group="batch")
        run.add_to_pool(question)
        attempts = await run.attempt(question, self.settings.train_solver.samples)
        vote = run.vote(attempts)
        run.reward(question, 1 - vote.agreement, group="batch")
        for attempt in attempts:
            run.reward(attempt, self.task.match(attempt.answer, vote.label))
