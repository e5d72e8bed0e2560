//! What clients have asked for that a real cluster does, and this one does not.

use parking_lot::Mutex;

/// A client could otherwise make the list grow without end.
const MAX_NOTICES: usize = 50;

/// Each notice is kept once, so that a run can put it into its report whichever client caused it.
#[derive(Default)]
pub(super) struct Notices(Mutex<Vec<String>>);

impl Notices {
    pub fn add(&self, notice: &str) {
        let mut notices = self.0.lock();
        let notice = if notices.len() < MAX_NOTICES { notice } else { "the embedded cluster has further warnings" };

        if !notices.iter().any(|known| known == notice) {
            notices.push(notice.to_owned());
        }
    }

    pub fn all(&self) -> Vec<String> {
        self.0.lock().clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_notice_is_kept_once_and_the_list_is_bounded() {
        let notices = Notices::default();
        for serial in 0..1000 {
            notices.add(&format!("notice {}", serial / 2));
        }

        let all = notices.all();
        assert_eq!(all[..2], ["notice 0", "notice 1"]);
        assert_eq!(all[MAX_NOTICES..], ["the embedded cluster has further warnings"]);
    }
}
