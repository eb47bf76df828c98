"""Prints each final, with pyzmq alone: python subscriber.py ipc:///run/edged/events"""

import json
import sys

import zmq

events = zmq.Context().socket(zmq.SUB)
events.connect(sys.argv[1])
events.subscribe("final/")
while True:
    topic, body = events.recv_multipart()
    final = json.loads(body)
    print(f"{final['source']}: {final['text']}", flush=True)
