// Changes that only the page can work out: those of single frames, and those under its own operations. The
// intervals cover sampling and drift, as that of the total in src/query/comparison.cpp does.

import type { Change, Comparison, Estimate } from "./decode";
import { clamp } from "./dom";
import type { Weights } from "./weights";

/** In standard deviations: a graph has hundreds of frames, and none should stand out by chance. */
const SAMPLING_MARGIN = 4;

export class Sides {
  constructor(
    private readonly comparison: Comparison,
    private readonly before: Weights,
    private readonly after: Weights,
  ) {}

  estimate(before: number, after: number): Estimate {
    // A side's weights are means, so one sample adds this much.
    const variance = (weight: number, { total, samples }: Weights) => (weight * total[0]) / Math.max(samples, 1);
    const sampling = SAMPLING_MARGIN * Math.sqrt(variance(before, this.before) + variance(after, this.after));
    const limit = 1 + this.comparison.drift;
    const drift = after === 0 ? 0 : after - after / clamp(after / before, 1 / limit, limit);
    const change = after - before;
    const low = change - Math.hypot(Math.max(drift, 0), sampling);
    const high = change + Math.hypot(Math.min(drift, 0), sampling);
    return { before, after, change, low, high, significant: low > 0 || high < 0 };
  }

  total(): Estimate {
    return this.estimate(this.before.total[0], this.after.total[0]);
  }

  /** The largest first. */
  changes(): Change[] {
    const percent = (weight: number, { total }: Weights) => (100 * weight) / (total[0] || 1);
    const changes = Array.from(this.before.functionSelf, (before, fn) => {
      const self = this.estimate(before, this.after.functionSelf[fn]);
      const change = percent(self.after, this.after) - percent(before, this.before);
      return { fn, self, share: { change, significant: self.significant } };
    });
    return changes
      .filter(({ self }) => self.before + self.after > 0)
      .sort((a, b) => Math.abs(b.self.change) - Math.abs(a.self.change));
  }
}
