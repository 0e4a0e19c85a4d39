"""Prints how close a TCP transfer comes to maxBandwidth. No test run includes it.

    tests/run host -- tests/e2e/measure_bandwidth.py -s
"""

import pytest

import host
from net_lab import NetSite, bulk_server

PORT, SECONDS, ROUNDS = 20041, 4, 3


@pytest.mark.parametrize("direction", ["inbound", "outbound"])
@pytest.mark.parametrize("rate", [128 << 10, 1 << 20, 10 << 20, 100 << 20])
@pytest.mark.parametrize("mtu", [1500, 65536])
def test_share_of_the_limit(mtu, rate, direction):
    site = NetSite(host.BEST)
    assert site.bare("ip", "link", "set", "lo", "mtu", mtu).status == 0
    network = {"allowedAddresses": [f"127.0.0.1:{PORT}"], "maxBandwidth": rate}
    with bulk_server(PORT), site.client(**network) as client:
        request = "transfer", direction, PORT, SECONDS * rate
        shares = [f"{SECONDS / client.do(*request).value:.0%}" for _ in range(ROUNDS)]
    print(f"MTU {mtu}, {rate >> 10} KiB/s, {direction}:", *shares)
