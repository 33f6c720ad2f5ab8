// Numbers as units.py writes them, and back again for sorting.

const SIZES = ["B", "kB", "MB", "GB", "TB", "PB"];
const TIMES = { µs: 1e-6, ms: 1e-3, s: 1, min: 60, h: 3600, days: 86400 };

const digits = (value) =>
  value.toLocaleString("en-US", Math.abs(value) >= 100 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 3 });

const FORMATS = {
  number: digits,
  tps: digits,
  bytes(value) {
    const step = Math.min(Math.max(Math.floor(Math.log2(value) / 10), 0), SIZES.length - 1);
    return value ? `${digits(value / 1024 ** step)} ${SIZES[step]}` : "0";
  },
  rate: (value) => (value ? `${FORMATS.bytes(value)}/s` : "0"),
  seconds(value) {
    const unit = value < 999.5e-6 ? "µs" : value < 0.9995 ? "ms" : "s";
    return value ? `${digits(value / TIMES[unit])} ${unit}` : "0";
  },
};

/** The time of day, as finely as ticks `step` seconds apart need. `local` counts from 1970 in the report's zone. */
function clockTime(local, step) {
  const iso = new Date(Math.round(local * 1000)).toISOString();
  if (step >= 86400) return iso.slice(0, 10);
  return iso.slice(11, step >= 60 ? 16 : step >= 1 ? 19 : 23);
}

/** A cell's quantity in its base unit, or null if it is not one. */
function quantity(cell) {
  const match = /^(?:[→≥<>]|at least )?(-?[\d,]+(?:\.\d+)?) ?(%|×|[kMGTP]?B|[µm]?s|min|h|days)?$/.exec(cell);
  if (!match) return null;
  const scale = TIMES[match[2]] ?? 1024 ** Math.max(SIZES.indexOf(match[2]), 0);
  return Number(match[1].replaceAll(",", "")) * scale;
}
