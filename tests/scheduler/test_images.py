from evalfarm_scheduler.dispatch import IMAGES_A_WORKER
from tests.support.virtual_farm import VirtualFarm, make_settings
from tests.support.virtual_fleet import PlainEpisodes

IMAGE = {"digest": "sha256:" + "0" * 64, "media_type": "image/png", "width": 9, "height": 9}


def test_a_worker_is_sent_few_images_at_once():
    settings = make_settings({"requests_per_minute": 60_000})
    farm = VirtualFarm(settings, episodes=PlainEpisodes(judged=False), latency=5)
    run, most = farm.submit(100, images=[IMAGE] * 2), 0
    while not run.progress.manifest and farm.timeline.now < 300:
        farm.advance(0.5)
        calls = [each for each in farm.provider.served("done", role="actor") if each.ask.episode >= 0]
        most = max(most, sum(each.time + each.answer.seconds > farm.timeline.now for each in calls))
    assert (most, run.missing()) == (IMAGES_A_WORKER // 2, {})
