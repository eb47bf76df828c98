"""Many `edged.client` subscribers in one process, each auditing what it is given.

Arguments: the runtime folder, and how many. Prints a line once all are connected. Send it the last
`seq`, and it prints each subscriber's audit as JSON once all have come that far.
"""

import hashlib
import json
import select
import sys
from collections import Counter

from edged.client import Discard, Final, Gap, Heartbeat, Local, Start, subscribe


class Audit:
    def __init__(self):
        self.seq = 0
        self.heard_heartbeat = False
        self.open = set()
        self.counts = Counter(out_of_order=0, in_gaps=0, without_start=0)
        self._digest = hashlib.sha256()

    def note(self, event):
        if isinstance(event, Heartbeat):
            self.heard_heartbeat = True
        elif isinstance(event, Start):
            self.open.add(event.utterance)
        elif isinstance(event, Discard):
            self.open.discard(event.utterance)
        elif isinstance(event, Final):
            self.counts["without_start"] += event.utterance not in self.open
            self.open.discard(event.utterance)
            self._advance(event.seq, event.seq)
            self._digest.update(f"{event.utterance} {event.text}".encode())
        elif isinstance(event, Gap) and event.first_seq:
            self.counts["in_gaps"] += event.last_seq - event.first_seq + 1
            self._advance(event.first_seq, event.last_seq)

    def _advance(self, first, last):
        self.counts["out_of_order"] += first != self.seq + 1
        self.seq = last

    def summary(self):
        totals = {"seq": self.seq, "open": len(self.open), "digest": self._digest.hexdigest()}
        return totals | self.counts


def main():
    folder, size = sys.argv[1:]
    audits = {subscribe(Local(folder), since_seconds=1e6): Audit() for _ in range(int(size))}

    def listen(seconds):
        for subscription, audit in audits.items():
            while event := subscription.receive(0):
                audit.note(event)
        return select.select([sys.stdin], [], [], seconds)[0]

    while not all(audit.heard_heartbeat for audit in audits.values()):
        listen(0.1)
    print("connected", flush=True)
    while not listen(0.25):
        pass
    last = int(input())
    for _ in range(300):
        if all(audit.seq >= last and not audit.open for audit in audits.values()):
            break
        listen(0.1)
    print(json.dumps([audit.summary() for audit in audits.values()]), flush=True)


if __name__ == "__main__":
    main()
