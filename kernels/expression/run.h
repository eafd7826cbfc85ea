// Running programs on the CPU.
#pragma once

#include <span>

#include "kernels/expression/bytecode.h"
#include "kernels/repeat_index.h"
#include "kernels/update.h"

namespace rowfleet {

// One thread's share of ApplyUpdate(). `repeats` is built if the rule combines.
void UpdateByExpression(const Update& update, const RepeatIndex& repeats,
                        std::span<const Position> share);

// Replaces each element with the result of a pull's program. No other thread may use `rows`.
void TransformRows(const Bytecode& program, const RowArray& rows);

}  // namespace rowfleet
