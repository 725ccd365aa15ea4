"""When something gets in the recorder's way, the program carries on and the run is never called clean."""

import resource


def test_the_programs_opentelemetry_settings_do_not_cripple_recording(workspace):
    workspace.environment |= {
        "OTEL_SDK_DISABLED": "true",
        "OTEL_TRACES_SAMPLER": "always_off",
        "OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT": "10",
        "OTEL_ATTRIBUTE_COUNT_LIMIT": "1",
    }
    assert workspace.judge("together(write, write)") == ["race f"]


def test_a_fault_in_a_probe_is_reported_and_harmless(workspace):
    workspace.environment["AGENTSAN_STRICT"] = "0"
    result = workspace.run("""
        sys.modules["agentsan.instrument.strands"].Strand.record = None
        together(write, write); print(asyncio.run(asyncio.to_thread(read)))
    """)
    assert (result.status, result.stdout, result.stderr) == (67, "x\n", "")
    assert "the recorder failed with TypeError" in result.run["blind_spots"][0]


def test_a_full_disk(workspace):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    workspace.write("app.py", "for _ in range(5000): open('f', 'w').close()\nprint('done')")
    result = workspace.report("run", "app.py", preexec_fn=limit)
    assert (result.status, result.stdout, result.stderr) == (67, "done\n", "")


def test_an_unwritable_store(workspace):
    workspace.environment |= {"AGENTSAN_STORE": f"{workspace.write('file', '')}/store", "TMPDIR": str(workspace.root)}
    result = workspace.run("together(write, write); print('done')")
    assert (result.summary, result.stdout) == (["race f"], "done\n")
    assert "cannot be written" in result.stderr


def test_a_program_that_deletes_the_store(workspace):
    result = workspace.run("shutil.rmtree(os.environ['AGENTSAN_STORE']); together(write, write); print('done')")
    assert (result.status, result.stdout, result.stderr) == (67, "done\n", "")
