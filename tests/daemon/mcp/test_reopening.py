from roostd.servers.channels.reopening import Reopening


async def test_the_pause_doubles_unless_polled_and_is_never_less_than_asked(monkeypatch):
    pauses = []

    async def sleep(seconds):
        pauses.append(seconds)

    monkeypatch.setattr("asyncio.sleep", sleep)
    reopening = Reopening()
    await reopening.wait()
    await reopening.wait()
    await reopening.wait(60)
    await reopening.wait(0.1)
    await reopening.wait(3, is_polled=True)
    assert pauses == [1, 2, 60, 8, 3]
