import asyncio

from famulus.gateway.limits import ConcurrencyLimit


async def test_a_few_pass_at_a_time_and_in_order():
    concurrency, inside, entered = ConcurrencyLimit(places=2, patience=600), set(), []

    async def visit(number):
        async with concurrency.place():
            inside.add(number)
            entered.append((number, len(inside)))
            await asyncio.sleep(0)
            inside.remove(number)

    await asyncio.gather(*map(visit, range(6)))
    assert [number for number, _ in entered] == list(range(6))
    assert max(count for _, count in entered) == 2


async def test_one_that_is_stuck_gives_up_its_place_once():
    concurrency = ConcurrencyLimit(places=1, patience=0.01)
    async with concurrency.place(), concurrency.place():
        pass
    inside = []

    async def visit():
        async with concurrency.place():
            inside.append(True)
            await asyncio.Event().wait()

    visits = [asyncio.create_task(visit()) for _ in range(2)]
    await asyncio.sleep(0)  # each gets one step, which comes before any timer
    assert inside == [True]
    for task in visits:
        task.cancel()
