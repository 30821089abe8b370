import asyncio

from actors.workers.job_loop import JobLoop


class WithoutChildWatcher(asyncio.DefaultEventLoopPolicy):
    """Like uvloop's policy, which Ray installs in its workers wherever uvloop can be imported."""

    def get_child_watcher(self):
        raise NotImplementedError


def test_jobs_can_start_programs_whichever_policy_was_installed():
    async def start():
        return await (await asyncio.create_subprocess_exec("true")).wait()

    asyncio.set_event_loop_policy(WithoutChildWatcher())
    assert asyncio.run_coroutine_threadsafe(start(), JobLoop(lambda: None).loop).result(60) == 0
