// Counts, sizes and times as people read them.

const whole = new Intl.NumberFormat("en");
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

export const count = (number) => whole.format(number);

export const roughCount = (number) => (number < 1e6 ? count(number) : short.format(number));

export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

export const cut = (text, length) => (text.length > length ? `${text.slice(0, length - 1).toWellFormed()}…` : text);

export function bytes(size) {
  const power = Math.min(Math.floor(Math.log10(Math.max(size, 1)) / 3), 5);
  return `${Number((size / 1000 ** power).toPrecision(3))} ${["B", "kB", "MB", "GB", "TB", "PB"][power]}`;
}

export function duration(seconds) {
  if (seconds < 0.001) return "<1 ms";
  if (seconds < 1) return `${Math.floor(seconds * 1000)} ms`;
  if (seconds < 60) return `${seconds.toFixed(1)} s`;
  const minutes = Math.floor(seconds / 60);
  return minutes < 60 ? `${minutes} min ${Math.floor(seconds % 60)} s` : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

/** In UTC, without the trailing fields that are zero at both ends. */
export function interval(start, end) {
  const unneeded = { 86_400_000: "T00:00:00.000Z", 60_000: ":00.000Z", 1: ".000Z" };
  const unit = [86_400_000, 60_000, 1].find((millis) => start % millis === 0 && end % millis === 0);
  return [start, end].map((time) => new Date(time).toISOString().replace(unneeded[unit], "").replace("T", " ")).join(" to ");
}

/** By the reader's clock, with the date unless it is today. */
export function moment(millis) {
  const time = new Date(millis);
  const isToday = time.toDateString() === new Date().toDateString();
  return time.toLocaleString(undefined, { dateStyle: isToday ? undefined : "medium", timeStyle: "medium" });
}
