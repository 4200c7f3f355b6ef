//! The requests for saved pages, exports and comparisons.

use gloo_net::http::Method;
use loadline_shared::base::text::Invalid;
use loadline_shared::log::check::SavedReply;
use loadline_shared::plan::{ChosenCeilings, ChosenSlo, Cost};
use loadline_shared::report::compare::Lineup;
use loadline_view::edit::TypedQuestion;
use loadline_view::protocol::Pairing;

use super::{Runner, accepted, request, unreachable};
use crate::address::encoded;

impl Runner {
    /// The HTML of a run's saved page, under these objectives, ceilings and costs, and with this question.
    pub async fn page(
        self,
        name: &str,
        slo: &ChosenSlo,
        ceilings: &ChosenCeilings,
        cost: Cost,
        what_if: &TypedQuestion,
    ) -> Result<String, Invalid> {
        let budget = encoded(&ceilings.to_string());
        let cost = encoded(&serde_json::to_string(&cost).unwrap_or_default());
        self.call_run(
            Method::GET,
            name,
            &format!(
                "/page?slo={}&budget={budget}&cost={cost}&what_if={}",
                encoded(&slo.to_string()),
                encoded(&what_if.encoded())
            ),
        )
        .await
    }

    /// The Parquet file of a run's requests.
    pub async fn parquet(self, name: &str) -> Result<Vec<u8>, Invalid> {
        let request = request(&self.token(), Method::GET, &format!("runs/{}/parquet", encoded(name)));
        accepted(request.build()).await?.binary().await.map_err(|_| unreachable())
    }

    /// Some of a run's saved replies that failed their checks.
    pub async fn failing_replies(self, name: &str) -> Result<Vec<SavedReply>, Invalid> {
        self.call_run(Method::GET, name, "/failing-replies").await
    }

    /// The lengths of prompts and of replies in a server's metrics `page`.
    pub async fn lengths(self, page: &str) -> Result<[String; 2], Invalid> {
        self.post("lengths", &page).await
    }

    /// The runs that `pairing` names, judged by its objectives.
    pub async fn compare(self, pairing: &Pairing) -> Result<Lineup, Invalid> {
        Lineup::unpack(&self.post::<String>("compare", pairing).await?)
    }

    pub async fn comparison_page(self, pairing: &Pairing) -> Result<String, Invalid> {
        self.post("compare/page", pairing).await
    }
}
