// The small commands are one program, which looks at the name that it is called by.
#pragma once

#include "cli/torque/command.hpp"

namespace sublet::torque {

extern const Command qalter, qdel, qhold, qmove, qorder, qrerun, qrls, qrun, qsig;
extern const Command qdisable, qenable, qstart, qstop, qterm;
extern const Command pbsnodes, qselect, tracejob;

}  // namespace sublet::torque
