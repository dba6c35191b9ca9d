"""Measures whether an update teaches its roles, by standing between the stage and the trainer.

Each role trains alone, from the stage's first weights: once on its own rewards, and once on the
same rewards shuffled. Its reward is then measured on batches that neither training saw.
"""

import random
from collections import defaultdict
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import islice
from pathlib import Path
from statistics import fmean, variance
from tempfile import mkdtemp
from zlib import crc32

import torch

from coevo_core import scheduler
from coevo_core.config.training import Preference, Ranking, Training
from coevo_core.hashing import derive_seed
from coevo_core.sampling.policy import Policy
from coevo_core.sampling.protocol import Scoring
from coevo_core.sampling.scoring import score_together
from coevo_core.training import fitting, grpo
from coevo_core.training.controls import with_other_replies
from coevo_core.training.training_log import TrainingLog
from tasks import update

MOST_BATCHES = 24  # to measure on
SHUFFLES = 4
VARIED = 8  # a role with this many prompts keeps a third of them out of training


@dataclass(frozen=True)
class Effort:
    batches: int = 16
    learning_rate: float = 7e-4
    steps: int = 60  # of SFT or DPO
    fitting_rate: float = 2e-3
    groups: int = 100  # a role is measured on batches until it has this many


@dataclass(frozen=True)
class Outcome:
    """Each holds the mean held-out reward of every group, by the group's batch and prompt."""

    role: str
    before: dict
    trained: dict
    shuffled: list[dict]  # one for each training

    @property
    def gain(self):
        return fmean(self.trained.values()) - fmean(self.before.values())

    @property
    def shuffled_gain(self):
        return fmean(fmean(one.values()) for one in self.shuffled) - fmean(self.before.values())

    @property
    def rises(self):
        return self.gain > 3 * self.error

    @property
    def needs_its_rewards(self):
        """Shuffled rewards move the weights at random, so they may gain a little by luck."""
        return self.shuffled_gain < self.gain / 2

    @property
    def error(self):
        """Returns the gain's standard error, over pairs if training left the prompts the same."""
        sides = [[*self.before.values()], [*self.trained.values()]]
        if self.before.keys() == self.trained.keys():
            sides = [[self.trained[key] - value for key, value in self.before.items()]]
        return sum(variance(side) / len(side) for side in sides) ** 0.5

    def __str__(self):
        return (
            f"{self.role}: {fmean(self.before.values()):.3f} {self.gain:+.3f} ± {self.error:.3f}, "
            f"shuffled {self.shuffled_gain:+.3f} in {len(self.shuffled)}, {len(self.before)} groups"
        )


def watch_updates(monkeypatch, toy):
    """Returns a list that gets the outcome of each role that trains from now on."""
    outcomes, stage, replies = [], Stage(toy), Policy.replies
    rescore = Policy.rescore

    async def answer(policy, prompt, count, decoding=None):
        if not (partner := stage.partner(policy.role)) or partner(prompt, scheduler.rng()) is None:
            return await replies(stage.frozen(policy), prompt, count, decoding)
        return [policy.force(prompt, partner(prompt, scheduler.rng())) for _ in range(count)]

    for target, stand_in in toy.patches.items():
        monkeypatch.setattr(target, stand_in)
    monkeypatch.setattr(Policy, "replies", answer)
    monkeypatch.setattr(Policy, "rescore", lambda own, reply: rescore(stage.frozen(own), reply))
    monkeypatch.setattr(update, "derive_seed", lambda *parts: derive_seed(*parts, stage.salt))
    for trainer in (grpo, fitting):

        def train(models, settings, play, log, *rest, real=trainer.train):
            trial = Trial(
                real, models, settings, partial(stage.play, play, log.role), log, toy.effort
            )
            outcomes.extend(trial.outcomes())
            optimiser = real(models, settings, play, log, *rest)
            trial.restore_weights()  # so that the next phase meets questions as varied as these
            return optimiser

        monkeypatch.setattr(trainer, "train", train)
    return outcomes


class Stage:
    """Decides who plays the other roles while one is under test, and gives each batch its seed."""

    def __init__(self, toy):
        self._toy, self._tested, self._owner, self.salt = toy, None, None, ""

    def play(self, play, owner, role, salt):
        self._tested, self._owner, self.salt = role, owner, salt
        rollouts = play(0)
        self._tested = None
        return rollouts

    def partner(self, role):
        is_played = role != self._tested and (self._tested or role in self._toy.always)
        return self._toy.partners.get(role) if is_played else None

    def frozen(self, policy):
        """A role that shares the training weights keeps the first ones, which have no adapter."""
        shares = (policy.borrowed or policy.role) == self._owner
        is_other = self._tested not in (None, policy.role)
        return replace(policy, borrowed="base") if shares and is_other else policy


class Trial:
    """Holds one update's first weights and tables, to which it returns after each training."""

    def __init__(self, train, models, settings, play, log, effort):
        self._train, self._models, self._play, self._log = train, models, play, log
        own = {"batches": effort.batches, "learning_rate": effort.learning_rate}
        if not isinstance(settings, Training):
            own = {"steps": effort.steps, "learning_rate": effort.fitting_rate}
        self._settings, self._groups = settings.model_copy(update=own), effort.groups
        trained = (weights for weights in models.trainee.parameters() if weights.requires_grad)
        self._weights = {weights: weights.detach().clone() for weights in trained}
        self._ledger = deepcopy(vars(log.ledger))

    def outcomes(self):
        roles = dict.fromkeys(one.role for one in self._unseen(None, 0))
        found = [*map(self._outcome, roles)]
        self._restore_tables()
        return found

    def restore_weights(self):
        for weights, values in self._weights.items():
            weights.data.copy_(values)

    def _outcome(self, role):
        untrained = cache(partial(self._unseen, role))
        seen = [one for one in untrained(0) + untrained(1) if one.role == role]
        is_varied = len({one.reply.prompt for one in seen}) >= VARIED

        def held_out(rollouts):
            return [r for r in rollouts if r.role == role and (not is_varied or _is_held_out(r))]

        def trained_on(rollouts):
            return [r for r in rollouts if r.role == role and not (is_varied and _is_held_out(r))]

        first, batches = [], 0
        while len(_rewards(first)) < self._groups and batches < MOST_BATCHES:
            first, batches = first + held_out(untrained(batches)), batches + 1
        # Where every reply is a lesson to imitate, there is no reward to raise or to shuffle.
        is_taught = all(one.reward.value == one.advantage > 0 for one in seen)

        def scores(play):
            if is_taught:
                return self._matches(first)
            if isinstance(self._settings, Preference | Ranking):
                return self._preferences(first)
            return _rewards([one for batch in range(batches) for one in held_out(play(batch))])

        def after(change, seed=0):
            self._train_on(
                lambda batch: change(trained_on(self._play(role, f"train {seed} {batch}")))
            )
            found = scores(partial(self._unseen, role))
            self.restore_weights()
            return found

        shuffle = _with_other_replies if is_taught else self._with_other_rewards
        outcome = Outcome(role, scores(untrained), after(list), [after(shuffle)])
        # Luck fades in a mean, and a gain that needs no reward stays.
        if outcome.rises and not outcome.needs_its_rewards:
            outcome.shuffled.extend(after(shuffle, seed) for seed in range(1, SHUFFLES))
        return outcome

    def _unseen(self, role, batch):
        self._restore_tables()
        rollouts = self._play(role, f"test {batch}")
        return [replace(one, group=(batch, one.group)) for one in rollouts]

    def _restore_tables(self):
        vars(self._log.ledger).update(deepcopy(self._ledger))

    def _train_on(self, play):
        self._restore_tables()
        log = TrainingLog(self._log.round, self._log.role)
        self._train(self._models, self._settings, play, log, Path(mkdtemp(dir=".")), 0)
        if "ref" in self._models.trainee.peft_config:  # the next trainer adds its own
            self._models.trainee.delete_adapter("ref")

    @torch.no_grad()
    def _matches(self, lessons):
        """Gives each prompt the share of the other prompts' replies that it ranks below its own."""
        own = {one.reply.prompt: one.reply.tokens for one in lessons}
        own = dict(islice(own.items(), self._groups))
        replies = [*dict.fromkeys(own.values())]
        rows = (score_together(self._models.trainee, [Scoring(p, r) for r in replies]) for p in own)
        scores = torch.tensor([[*map(sum, row)] for row in rows])
        scores -= scores.mean(dim=0)  # a reply that is likelier everywhere has gained nothing
        right = scores[range(len(own)), [*map(replies.index, own.values())]]
        shares = (scores < right[:, None]).sum(dim=1) / (len(replies) - 1)
        return dict(zip(own, shares.tolist(), strict=True))

    @torch.no_grad()
    def _preferences(self, rollouts):
        """Gives each pair the chance that the model says its winner, if it says one of the two."""
        pairs = {winner.group: (winner, loser) for winner, loser in fitting.pairs(rollouts, 0)}
        replies = [one.reply for pair in pairs.values() for one in pair]

        def logprobs(part):
            asked = [Scoring(reply.prompt, reply.tokens[part]) for reply in replies]
            return torch.tensor([*map(sum, score_together(self._models.trainee, asked))])

        if isinstance(self._settings, Ranking):
            scores = logprobs(slice(1)) - logprobs(slice(1, 2))
        else:
            scores = logprobs(slice(None))
        return dict(zip(pairs, scores.view(-1, 2).softmax(dim=1)[:, 0].tolist(), strict=True))

    def _with_other_rewards(self, rollouts):
        """DPO needs a winner in each group, so its rewards stay within theirs."""
        if any(one.reward.by_token for one in rollouts):
            return _with_other_tokens(rollouts)
        parts = defaultdict(list)
        for one in rollouts:
            parts[isinstance(self._settings, Preference | Ranking) and one.group].append(one)
        return [
            replace(one, reward=other.reward, advantage=other.advantage)
            for part in parts.values()
            for one, other in zip(part, _rng_of(part).sample(part, len(part)), strict=True)
        ]


def _with_other_replies(rollouts):
    return with_other_replies(rollouts, _rng_of(rollouts))


def _with_other_tokens(rollouts):
    every = [advantage for one in rollouts for advantage in one.reward.by_token]
    dealt = iter(_rng_of(rollouts).sample(every, len(every)))
    rewards = (
        replace(r.reward, by_token=[next(dealt) for _ in r.reward.by_token]) for r in rollouts
    )
    return [replace(one, reward=reward) for one, reward in zip(rollouts, rewards, strict=True)]


def _rng_of(rollouts):
    return random.Random(repr([(one.episode_id, one.reply.tokens) for one in rollouts]))


def _is_held_out(rollout):
    """A reward model reads the two replies of a pair in two prompts, which must stay together."""
    is_ranked = "margin" in rollout.reward.parts
    subject = rollout.reward.question_id if is_ranked else rollout.reply.prompt
    return crc32(repr(subject).encode()) % 3 == 0


def _rewards(rollouts):
    groups = defaultdict(list)
    for one in rollouts:
        groups[one.group, one.reply.prompt].append(one.reward.value)
    return {key: fmean(values) for key, values in groups.items()}
