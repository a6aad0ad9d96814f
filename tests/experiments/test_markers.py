import json
import os
import subprocess

import pytest

from cubeturn.core.errors import UserError
from cubeturn.experiments.rig.markers import MarkerPorts
from cubeturn.experiments.settings import Markers

LOOPBACK_ONLY = """
[ports]
IPv6 = disable
[multicast]
ResolveScope = machine
ListenAddress = 127.0.0.1
MachineAddresses = {127.0.0.1}
AddressesOverride = {127.0.0.1}
Interfaces = {127.0.0.1}
[lab]
KnownPeers = {127.0.0.1}
"""
RECORDER = """
import json, sys, pylsl
inlet = pylsl.StreamInlet(pylsl.resolve_byprop("name", sys.argv[1], timeout=90)[0])
inlet.open_stream()
print("recording", flush=True)
print(json.dumps([inlet.pull_sample(timeout=90) for _ in range(5)]))
"""


def test_each_onset_and_response_reaches_an_lsl_inlet_and_a_serial_port(
    make_study, start_session, virtual_display, serial_port, tmp_path
):
    (tmp_path / "lsl.cfg").write_text(LOOPBACK_ONLY)
    environment = {"LSLAPICFG": str(tmp_path / "lsl.cfg")}
    stream_name = f"test-{os.getpid()}"
    markers = {"lsl_stream": stream_name, "serial_port": serial_port.name, "serial_pulse": 0.005}
    study = make_study(markers=markers, towers={"test_trials": 1, "fixation": 0.5, "delay": 0.5})
    session = start_session(study, "towers", "--pilot", environment=environment)
    recorder = virtual_display.start("-c", RECORDER, stream_name, environment=environment, stderr=subprocess.DEVNULL)
    assert recorder.stdout.readline() == "recording\n"
    session.wait_for_pair()
    session.flush_input()  # Lets the pulse of the stimulus marker end.
    session.send_response("p")
    samples = json.loads(recorder.stdout.readline())
    session.finish()

    [row] = session.read_rows().to_dict("records")
    events = ["fixation", "sample", "delay", "stimulus", "right"]
    assert [text for (text,), _ in samples] == [f"towers/{row['trial_id']}/{event}" for event in events]
    stored_times = [row[f"{phase}onset"] for phase in ("fixation_", "sample_", "delay_", "")]
    stored_times.append(row["onset"] + row["rt"])
    # The clocks differ by a constant. The extremes are omitted, because the process can be preempted between them.
    offsets = sorted(lsl_time - time for (_, lsl_time), time in zip(samples, stored_times, strict=True))
    assert offsets[3] - offsets[1] < 0.001
    assert list(os.read(serial_port.receiver, 100)) == [1, 0, 2, 0, 3, 0, 4, 0, 14, 0]


def test_missing_serial_port_is_named_in_the_error(tmp_path):
    with pytest.raises(UserError, match=r"unplugged.*markers\.serial_port"):
        MarkerPorts(Markers(serial_port=str(tmp_path / "unplugged")))
