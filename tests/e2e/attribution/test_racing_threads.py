# SPDX-License-Identifier: BSD-2-Clause
"""A sync that begins while another thread is launching may come before that launch, or after."""

import pytest
from harness.advice import process_of
from harness.idle import START_US, Host
from harness.profiles import PID, US

KERNEL_US = 50_000


@pytest.mark.parametrize("api", ["cuStreamSynchronize", "cuCtxSynchronize"])
@pytest.mark.parametrize("came_first", [True, False], ids=["before", "after"])
def test_it_awaits_the_launch_only_if_it_lasted_for_it(tmp_path, api, came_first):
    host, earlier_end = Host(), START_US + 1000
    end = earlier_end + KERNEL_US
    host.launch(START_US, START_US + 10, earlier_end)
    host.launch(START_US + 100, earlier_end, end, tid=PID + 1)
    host.call(api, START_US + 102, (earlier_end if came_first else end) + 5)
    host.call(api, START_US + 2000, end + 5, tid=PID + 1)
    racing, later = process_of(host.write(tmp_path / "x.gtrace"), "--waits")["waits"]
    assert racing["device_work_ns"] == ((earlier_end if came_first else end) - START_US - 102) * US
    assert later["device_work_ns"] == (end - START_US - 2000) * US
