//! The wording of cache misses between the turns of a session.

use loadline_shared::analysis::{CacheLoss, CacheLossCause};
use loadline_shared::base::format::percent;

use super::sessions::long_time;

/// How many later turns missed the cache, and what that points to, as a clause.
pub(crate) fn cache_loss(loss: CacheLoss) -> String {
    let CacheLoss { missed_after_short_pauses: after_short, missed_after_long_pauses: after_long, .. } = loss;
    let cause = match loss.cause {
        CacheLossCause::Eviction if loss.follows_pauses => format!(
            "{} after a pause of {} or more, against {} after the shortest pauses, so the cache evicts sessions while they wait",
            percent(after_long),
            long_time(loss.long_pause_ms),
            percent(after_short)
        ),
        CacheLossCause::Eviction => "the KV cache was full, so it evicts sessions".into(),
        CacheLossCause::Scattering => format!(
            "{} of those found an older turn, so a router sends the turns of a session to different replicas",
            percent(loss.older_turn_share)
        ),
        CacheLossCause::NoCache => {
            "none found any earlier turn, so prefix caching is off or the cache is far too small".into()
        }
        CacheLossCause::Undecided => {
            "either the cache evicts sessions, or a router sends their turns to different replicas".into()
        }
    };
    format!(
        "{} of later turns did not find their last prompt in the cache; {cause}",
        percent(loss.missed_share)
    )
}
