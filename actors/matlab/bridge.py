"""Makes MATLAB behave as Octave does over a pipe: a line of code in, its output out, and SIGINT to stop it.

It runs alone in the sandbox, since the engine can hang in a process that has forked or that starts several at once.
"""

import io
import signal
import sys
import threading

import matlab.engine


def main() -> int:
    interrupted = threading.Event()
    try:
        engine = matlab.engine.start_matlab("-nodesktop -nosplash")
    except matlab.engine.EngineError as error:
        print(error)
        return 1
    signal.signal(signal.SIGINT, lambda *_: interrupted.set())
    for line in sys.stdin:
        interrupted.clear()
        output = io.StringIO()
        try:
            call = engine.eval(line.strip(), nargout=0, stdout=output, stderr=output, background=True)
            # `result` with a time-out would leave the call running, and it swallows KeyboardInterrupt.
            while not call.done():
                if interrupted.wait(0.005):
                    interrupted.clear()
                    call.cancel()
            call.result()
        except (matlab.engine.RejectedExecutionError, matlab.engine.EngineError) as error:
            print(output.getvalue(), error)
            return 1
        except Exception as error:
            # A cancelled call raises one of the engine's own errors, which differ by how far the call had come.
            output.write(f"{error}\n")
        print(output.getvalue(), end="", flush=True)
    engine.quit()
    return 0


if __name__ == "__main__":
    sys.exit(main())
