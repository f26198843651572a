// Keeps an index's Calibration, by trial searches: for the sample of queries that the index has
// learned, or else for rows that each search holds out.
//
// These read as a scan does, and then change only the metapage. So they need no lock, but must be
// called with no page locked. They do nothing in format 1, nor to an index that is small.
#pragma once

#include <cstdint>

#include "layout/index.h"

namespace pgdisk {

// Forgets all earlier trials. For a build it takes a few percent of that time. With a sample, it
// tries some hundreds of queries, which may take a second.
void calibrate(Index& index);

// After so many rows have been linked or removed. It makes one trial for every few hundred of them,
// which for a single row is short, and made only if `seed` happens to say so.
void recalibrate(Index& index, uint64_t changed_rows, uint64_t seed);

}  // namespace pgdisk
