"""What Home Assistant does, with the wyoming package's own client."""

from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.event import Event

from tests.rigs.pcm import pcm_bytes


async def begin(client, samples, form=(16000, 2, 1), **asked):
    await client.write_event(Event("transcribe", asked))
    await client.write_event(AudioStart(*form).event())
    data = pcm_bytes(samples, *form)
    # An odd size splits samples.
    for at in range(0, len(data), 2047):
        await client.write_event(AudioChunk(*form, data[at : at + 2047]).event())


async def finish(client):
    await client.write_event(AudioStop().event())
    return await client.read_event()


async def say(client, samples, form=(16000, 2, 1), **asked):
    async with client:
        await begin(client, samples, form, **asked)
        return await finish(client)
