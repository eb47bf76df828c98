"""A simulated daemon that loses messages, forgets, restarts and reboots, at random."""

import random
from collections import Counter, deque

import pytest

from edged.client.recovery import Recovery
from edged.protocol import Discard, Final, Gap, Heartbeat, Pulse, Replayed, Start

SOURCES = ("left", "right")


class World:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.recovery = Recovery()
        self.run = self.epoch = self.utterances = 0
        self.finals = {source: [] for source in SOURCES}
        self.forgotten = dict.fromkeys(SOURCES, 0)
        self.open = {}
        self.wire, self.replies, self.seen = deque(), deque(), []
        self.loss = 0

    def origin(self, source):
        return {"host": "h", "run": str(self.run), "source": source}

    def send(self, event):
        if self.random.random() >= self.loss:
            self.wire.append(event)

    def speak(self):
        source = self.random.choice(SOURCES)
        if source not in self.open:
            self.utterances += 1
            self.open[source] = str(self.utterances)
            self.send(Start(**self.origin(source), utterance=self.open[source], start=0))
            return
        final = Final(
            **self.origin(source),
            text="",
            language="en",
            confidence=1,
            start=0,
            end=1,
            epoch=str(self.epoch),
            utterance=self.open.pop(source),
            seq=len(self.finals[source]) + 1,
        )
        self.finals[source].append(final)
        self.send(final)

    def beat(self):
        pulses = {
            source: Pulse("listening", len(finals), tuple(filter(None, [self.open.get(source)])))
            for source, finals in self.finals.items()
        }
        self.send(
            Heartbeat(**self.origin(""), state="ready", epoch=str(self.epoch), sources=pulses)
        )

    def restart(self):
        self.run += 1
        self.open.clear()

    def reboot(self):
        self.restart()
        self.epoch += 1
        self.finals = {source: [] for source in SOURCES}
        self.forgotten = dict.fromkeys(SOURCES, 0)

    def forget(self):
        source = self.random.choice(SOURCES)
        self.forgotten[source] = len(self.finals[source])

    def read(self):
        if self.wire:
            self.seen += self.recovery.accept(self.wire.popleft())

    def ask(self):
        request = self.recovery.wanted(60)
        if request is None or request.epoch != str(self.epoch):
            return
        through = min(request.through, request.after + 3)
        events = [
            final
            if final.seq > self.forgotten[final.source]
            else Gap(
                **self.origin(final.source),
                reason="history",
                epoch=final.epoch,
                first_seq=final.seq,
                last_seq=final.seq,
            )
            for final in self.finals[request.source][request.after : through]
        ]
        self.replies.append((request, Replayed(events=events, through=through)))

    def hear_reply(self):
        if self.replies:
            self.seen += self.recovery.fill(*self.replies.popleft())

    def give_up(self):
        if request := self.recovery.wanted(60):
            self.seen += self.recovery.give_up(request)

    def live(self, faults):
        self.loss = self.random.choice([0, 0.1, 0.6])
        usual = [self.speak] * 8 + [self.read] * 10 + [self.beat, self.ask, self.hear_reply] * 2
        for _ in range(400):
            is_fault = self.random.random() < 0.02
            self.random.choice(faults if is_fault else usual)()
        self.loss = 0
        self.restart()
        for _ in range(2):
            self.beat()
            while self.wire or self.recovery.wanted(60):
                self.read()
                self.ask()
                self.hear_reply()


@pytest.mark.parametrize("first_seed", [0, 100])
def test_every_final_once_and_in_order_or_a_gap(first_seed):
    for seed in range(first_seed, first_seed + 100):
        world = World(seed)
        world.live([world.restart, world.reboot, world.forget, world.give_up])
        accounted, epochs = {}, []
        for event in world.seen:
            if isinstance(event, Final):
                accounted.setdefault((event.epoch, event.source), []).append(event.seq)
            elif isinstance(event, Gap) and event.first_seq:
                lost = range(event.first_seq, event.last_seq + 1)
                accounted.setdefault((event.epoch, event.source), []).extend(lost)
            elif isinstance(event, Heartbeat) and event.epoch not in epochs:
                epochs.append(event.epoch)
        for numbers in accounted.values():
            assert numbers == list(range(1, len(numbers) + 1)), seed
        for source, finals in world.finals.items():
            assert len(accounted.get((str(world.epoch), source), [])) == len(finals), seed
        resets = [e for e in world.seen if isinstance(e, Gap) and e.reason == "history_reset"]
        assert len(resets) >= len(SOURCES) * (len(epochs) - 1), seed

        endings = Counter()
        for event in reversed(world.seen):
            if isinstance(event, Final | Discard):
                endings[event.utterance] += 1
            elif isinstance(event, Start):
                assert endings[event.utterance] == 1, seed


def test_with_the_history_intact_no_final_is_replaced_by_a_gap():
    for seed in range(100):
        world = World(seed)
        world.live([world.restart])
        for source, finals in world.finals.items():
            heard = [e for e in world.seen if isinstance(e, Final) and e.source == source]
            assert finals and heard == finals, seed
