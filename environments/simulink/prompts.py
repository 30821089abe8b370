"""What the agent is told. A released template never changes, since users have paid for replies to it."""

import json

from environments.simulink.folder import SimulinkTaskFile

_FUNCTION_V1 = """\
Deliver the file {model} in the working directory, with any helper files beside it. It must run in {engine}, and \
define `function y = {name}(t, u, p)`:
- `t` is a column of evenly spaced times in seconds, from 0.
- `u` is a struct of columns, each an input at those times.
- `p` is a struct of scalar parameters.
- `y` is a struct with a column as long as `t` for each of: {outputs}.
The function simulates the system from its initial state, by any method. It must be causal, and take seconds at most.\
"""

_DIAGRAM_V1 = """\
Deliver the Simulink model {model} in the working directory, with any files that it needs beside it. Before each \
simulation the base workspace gets two structs:
- `u` holds a timeseries for each input, to be read with From Workspace blocks.
- `p` holds the scalar parameters.
Log each of these as a scalar signal of that name, or through a To Workspace block as a timeseries: {outputs}.\
"""

_WHOLE_V1 = """\
{spec}

{interface}

The nominal case is below. An input is a constant, [time, value] points joined by lines, or an offset with sines \
(amplitude, hertz, phase). The model will be run on hidden scenarios with other inputs, parameters and lengths, and \
graded on its behaviour. A replayed or fitted trace earns nothing.

{nominal}
"""


def render(spec: str, public: SimulinkTaskFile, engine: str) -> str:
    interface = (_DIAGRAM_V1 if public.model.endswith(".slx") else _FUNCTION_V1).format(
        model=public.model,
        name=public.model.partition(".")[0],
        engine={"matlab": "MATLAB", "octave": "GNU Octave"}[engine],
        outputs=", ".join(public.outputs),
    )
    nominal = "\n".join(
        f"{name}: {json.dumps(value)}" for name, value in public.nominal.model_dump(mode="json").items()
    )
    return _WHOLE_V1.format(spec=spec, interface=interface, nominal=nominal)
