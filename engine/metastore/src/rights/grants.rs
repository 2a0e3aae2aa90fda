//! The stored grants, and how they follow what they name.

use sqlx::any::AnyArguments;
use sqlx::query::Query;
use sqlx::{Any, AssertSqlSafe};

use super::{Grant, Object, Principal, Privilege};
use crate::{Result, Snapshot, Table, TableName, Transaction};

pub(super) const COLUMNS: &str =
    "principal, kind, name, table_name, column_name, privilege, grantor, has_option, granted";

type Row = (String, String, String, String, String, String, String, i64, i64);

pub(super) fn grant(row: Row) -> Result<Grant> {
    let (principal, kind, name, table, column, privilege, grantor, has_option, granted) = row;
    Ok(Grant {
        object: Object::of_key(&kind, name, table, column)?,
        principal: Principal::of_key(&principal)?,
        privilege: Privilege::named(&privilege)?,
        grantor,
        has_option: has_option != 0,
        granted,
    })
}

impl Snapshot {
    pub async fn grants(&mut self) -> Result<Vec<Grant>> {
        self.grants_where("1 = 1", &[]).await
    }

    pub async fn grants_to(&mut self, principal: &Principal) -> Result<Vec<Grant>> {
        self.grants_where("principal = $1", &[&principal.key()]).await
    }

    /// With a table's come those on its columns.
    pub async fn grants_on(&mut self, object: &Object) -> Result<Vec<Grant>> {
        let [_, name, table, _] = object.key();
        let mut grants = self.grants_where("name = $1 AND table_name = $2", &[name, table]).await?;
        grants.retain(|grant| object.covers(&grant.object));
        Ok(grants)
    }

    async fn grants_where(&mut self, condition: &'static str, values: &[&str]) -> Result<Vec<Grant>> {
        let query = sqlx::query_as(AssertSqlSafe(format!("SELECT {COLUMNS} FROM grants WHERE {condition}")));
        let rows = values.iter().fold(query, |query, value| query.bind(*value)).fetch_all(self.connection().await?);
        let mut grants = rows.await?.into_iter().map(grant).collect::<Result<Vec<_>>>()?;
        grants.sort_unstable();
        Ok(grants)
    }
}

impl Transaction {
    /// Adds a grant. One that is there already keeps its time, and its option if it has that.
    pub async fn put_grant(&mut self, grant: &Grant) -> Result<()> {
        let query = sqlx::query(
            "INSERT INTO grants \
                 (principal, kind, name, table_name, column_name, privilege, grantor, has_option, granted) \
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9) \
             ON CONFLICT (principal, kind, name, table_name, column_name, privilege, grantor) \
             DO UPDATE SET has_option = 1 WHERE excluded.has_option = 1",
        );
        self.execute(with_key(query, grant).bind(i64::from(grant.has_option)).bind(grant.granted)).await
    }

    pub async fn remove_grant(&mut self, grant: &Grant) -> Result<()> {
        let query = sqlx::query(
            "DELETE FROM grants WHERE principal = $1 AND kind = $2 AND name = $3 AND table_name = $4 \
             AND column_name = $5 AND privilege = $6 AND grantor = $7",
        );
        self.execute(with_key(query, grant)).await
    }

    /// Call it before the table is stored with the new name, when the grants on a column that it lacks go.
    pub async fn rename_column_in_grants(&mut self, table: &TableName, old: &str, new: &str) -> Result<()> {
        for grant in self.grants_on(&Object::Column(table.clone(), old.into())).await? {
            self.remove_grant(&grant).await?;
            self.put_grant(&Grant { object: Object::Column(table.clone(), new.into()), ..grant }).await?;
        }
        Ok(())
    }

    /// Before a table is stored: its grants take its new name, and those on columns that it has lost go.
    pub(crate) async fn carry_grants(&mut self, table: &Table) -> Result<()> {
        let condition = "(name, table_name) IN (SELECT database_name, name FROM tables WHERE id = $1) \
                         AND kind IN ('table', 'column')";
        for grant in self.grants_where(condition, &[table.id.as_str()]).await? {
            let object = match &grant.object {
                Object::Column(_, name) => (table.definition.all_columns().any(|column| column.name == *name))
                    .then(|| Object::Column(table.name.clone(), name.clone())),
                _ => Some(Object::Table(table.name.clone())),
            };
            if object.as_ref() != Some(&grant.object) {
                self.remove_grant(&grant).await?;
                if let Some(object) = object {
                    self.put_grant(&Grant { object, ..grant }).await?;
                }
            }
        }
        Ok(())
    }

    /// So that a later object of the same name inherits nothing.
    pub(crate) async fn remove_grants_on(&mut self, object: &Object) -> Result<()> {
        for grant in self.grants_on(object).await? {
            self.remove_grant(&grant).await?;
        }
        Ok(())
    }

    /// Its privileges and its roles.
    pub(super) async fn remove_grants_to(&mut self, principal: &Principal) -> Result<()> {
        self.execute(sqlx::query("DELETE FROM grants WHERE principal = $1").bind(principal.key())).await?;
        self.execute(sqlx::query("DELETE FROM role_members WHERE principal = $1").bind(principal.key())).await
    }

    /// What a user has granted stays, but a later user of that name has no say in it.
    pub(super) async fn forget_grantor(&mut self, user: &str) -> Result<()> {
        for grant in self.grants_where("grantor = $1", &[user]).await? {
            self.remove_grant(&grant).await?;
            self.put_grant(&Grant { grantor: String::new(), ..grant }).await?;
        }
        self.execute(sqlx::query("UPDATE role_members SET grantor = '' WHERE grantor = $1").bind(user)).await
    }
}

fn with_key<'q>(query: Query<'q, Any, AnyArguments>, grant: &Grant) -> Query<'q, Any, AnyArguments> {
    let query = grant.object.key().into_iter().fold(query.bind(grant.principal.key()), Query::bind);
    query.bind(grant.privilege.name()).bind(&grant.grantor)
}
