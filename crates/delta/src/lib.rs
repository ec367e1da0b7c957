//! Delta table metadata, read through the mirror and without Spark.
//!
//! Only a table's log is read, so nothing here costs more for a table with more rows. No table is pinned, except
//! under `as_of`.

mod describe;
mod diff;
mod history;
mod log;
mod schema;
mod store;

pub use describe::{Description, Outline, columns, describe};
pub use diff::{Diff, TableDiff, diff};
pub use history::Commit;
pub use schema::Column;
