"""ONNX's recurrent layers, in the forms that `torch.nn` lacks."""

import math

import torch


def _recurrent(
    cell: str,
    x: torch.Tensor,
    w: torch.Tensor,
    r: torch.Tensor,
    bias: torch.Tensor | None = None,
    lengths: torch.Tensor | None = None,
    h: torch.Tensor | None = None,
    c: torch.Tensor | None = None,
    peepholes: torch.Tensor | None = None,
    reverse: bool = False,
    clip: float = math.inf,
) -> tuple[torch.Tensor, ...]:
    """Every step's state, the last state and the last memory, in ONNX's layout."""
    (steps, batch, _), (passes, rows, hidden) = x.shape, r.shape
    zeros = x.new_zeros([passes, batch, hidden])
    h, c = (zeros if it is None else it for it in (h, c))
    bias = x.new_zeros([passes, 2 * rows]) if bias is None else bias
    peepholes = x.new_zeros([passes, 3 * hidden]) if peepholes is None else peepholes
    lengths = torch.full([batch], steps, device=x.device) if lengths is None else lengths
    results = []
    for way in range(passes):
        driven, state, memory = x @ w[way].T + bias[way, :rows], h[way], c[way]
        weights, states = (r[way], bias[way, rows:], peepholes[way]), [zeros[0]] * steps
        for step in reversed(range(steps)) if reverse or way else range(steps):
            is_live = (step < lengths)[:, None]
            new, kept = _recurrent_step(cell, driven[step], state, memory, weights, clip)
            state, memory = new.where(is_live, state), kept.where(is_live, memory)
            states[step] = new.where(is_live, 0)
        ran = (lengths > 0)[:, None]
        every = torch.stack(states) if steps else zeros[:0]
        results.append((every, state.where(ran, 0), memory.where(ran, 0)))
    outputs, last_states, memories = zip(*results, strict=True)
    return torch.stack(outputs, 1), torch.stack(last_states), torch.stack(memories)


def _recurrent_step(
    cell: str,
    driven: torch.Tensor,
    h: torch.Tensor,
    c: torch.Tensor,
    weights: tuple[torch.Tensor, torch.Tensor, torch.Tensor],
    clip: float,
) -> tuple[torch.Tensor, torch.Tensor]:
    (r, bias, peepholes), hidden = weights, h.shape[1]
    fed_back = h @ r.T + bias
    sums = (driven + fed_back).split(hidden, 1)
    if cell == "rnn":
        return sums[0].clamp(-clip, clip).tanh(), c
    if cell.startswith("gru"):
        update, reset = (it.clamp(-clip, clip).sigmoid() for it in sums[:2])
        recalled = reset * fed_back[:, 2 * hidden :]
        if cell == "gru_reset_first":
            recalled = (reset * h) @ r[2 * hidden :].T + bias[2 * hidden :]
        new = (driven[:, 2 * hidden :] + recalled).clamp(-clip, clip).tanh()
        return (1 - update) * new + update * h, c

    def gate(index: int, memory: torch.Tensor) -> torch.Tensor:
        return (sums[index] + peepholes.split(hidden)[index] * memory).clamp(-clip, clip).sigmoid()

    keep = gate(0, c)
    forget = 1 - keep if cell == "lstm_coupled" else gate(2, c)
    c = forget * c + keep * sums[3].clamp(-clip, clip).tanh()
    return gate(1, c) * c.tanh(), c
