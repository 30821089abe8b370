#!/bin/sh
echo thinking >&2
echo "$BENCHGRID_TASK" >work.txt
echo "${BENCHGRID_TASK#t}"
