//! GRANT, REVOKE, and the statements on users and roles.

use skep_metastore::rights::{Principal, Privilege};

use super::Reader;
use super::ddl::check_name;
use super::lexer::Kind;
use crate::Result;
use crate::access::{Password, Privileges, Roles, Show, Statement, Target};

/// Hive's limit.
pub(super) const MAX_ROLE_LENGTH: usize = 128;

impl Reader<'_> {
    pub(super) fn access_statement(&mut self) -> Result<Option<Statement>> {
        Ok(Some(if self.words("grant") {
            self.grant()?
        } else if self.words("revoke") {
            self.revoke()?
        } else if self.words("create role") {
            Statement::CreateRole { if_not_exists: self.words("if not exists"), name: self.role()? }
        } else if self.words("drop role") {
            Statement::DropRole { if_exists: self.words("if exists"), name: self.role()? }
        } else if self.words("create user") {
            let (if_not_exists, name) = (self.words("if not exists"), self.exact_name()?);
            Statement::CreateUser { name, if_not_exists, password: self.password()? }
        } else if self.words("alter user") {
            Statement::AlterUser { name: self.exact_name()?, password: self.password()? }
        } else if self.words("drop user") {
            Statement::DropUser { if_exists: self.words("if exists"), name: self.exact_name()? }
        } else if self.at_change_of_owner() && self.words("alter") {
            let target = self.target()?;
            self.refuse_any(&["set owner role", "set owner group"])?;
            self.expect("set owner user")?;
            Statement::SetOwner { target, owner: self.exact_name()? }
        } else {
            return Ok(self.show_access()?.map(Statement::Show));
        }))
    }

    fn at_change_of_owner(&self) -> bool {
        let after_name = if self.is(3, ".") { 5 } else { 3 };
        self.at_any(&["alter database", "alter schema", "alter resource"])
            && self.is(after_name, "set")
            && self.is(after_name + 1, "owner")
    }

    fn grant(&mut self) -> Result<Statement> {
        Ok(if self.at_privileges() {
            let privileges = self.privileges("to")?;
            Statement::Grant(Privileges { option: self.words("with grant option"), ..privileges })
        } else {
            let roles = self.roles("to")?;
            Statement::GrantRoles(Roles { option: self.words("with admin option"), ..roles })
        })
    }

    fn revoke(&mut self) -> Result<Statement> {
        let statement = if self.words("admin option for") {
            Statement::RevokeRoles(Roles { option: true, ..self.roles("from")? })
        } else if self.at("grant option for") || self.at_privileges() {
            Statement::Revoke(Privileges { option: self.words("grant option for"), ..self.privileges("from")? })
        } else {
            Statement::RevokeRoles(self.roles("from")?)
        };
        self.refuse_any(&["cascade", "restrict"]).map(|()| statement)
    }

    /// Or else at roles.
    fn at_privileges(&self) -> bool {
        self.at("all") || self.next_privilege().is_some() || self.outside_parentheses().any(|at| self.is(at, "on"))
    }

    fn next_privilege(&self) -> Option<Privilege> {
        Privilege::EACH.into_iter().find(|privilege| self.is(0, &privilege.name().to_lowercase()))
    }

    fn privileges(&mut self, preposition: &str) -> Result<Privileges> {
        let is_all = self.any_words(&["all privileges", "all"]);
        let privileges = (!is_all).then(|| self.separated(Self::privilege)).transpose()?;
        self.expect("on")?;
        let target = self.target()?;
        self.refuse_any(&["partition"])?;
        self.expect(preposition)?;
        Ok(Privileges { privileges, target, principals: self.separated(Self::principal)?, option: false })
    }

    fn privilege(&mut self) -> Result<(Privilege, Vec<String>)> {
        let Some(privilege) = self.next_privilege() else {
            return self.expected("SELECT, INSERT, UPDATE, DELETE, CREATE, ALTER, DROP, USAGE or ALL");
        };
        self.take_text();
        if privilege != Privilege::Select && self.at("(") {
            return self.refuse(&format!("{privilege} on some columns"));
        }
        Ok((privilege, self.optional_list(Self::identifier)?))
    }

    fn roles(&mut self, preposition: &str) -> Result<Roles> {
        if self.is_name(1) && !self.is(1, preposition) {
            self.words("role");
        }
        let roles = self.separated(Self::role)?;
        self.expect(preposition)?;
        Ok(Roles { roles, principals: self.separated(Self::principal)?, option: false })
    }

    /// A name with no kind in front is a table's or view's.
    fn target(&mut self) -> Result<Target> {
        if !self.is(1, ".") && self.words("server") {
            return Ok(Target::Server);
        }
        let has_kind =
            self.peek(1).kind == Kind::String || (self.is_name(1) && !self.is(1, "to") && !self.is(1, "from"));
        Ok(if !has_kind {
            Target::Table(self.name()?)
        } else if self.any_words(&["database", "schema"]) {
            Target::Database(self.database()?)
        } else if self.words("uri") {
            Target::Uri(self.string()?)
        } else if self.at_resource_group() && self.words("resource group") {
            Target::ResourceGroup(self.exact_name()?.to_lowercase())
        } else if self.words("resource") {
            Target::Resource(self.exact_name()?.to_lowercase())
        } else if self.words("engine") {
            Target::Engine(self.exact_name()?.to_lowercase())
        } else {
            self.any_words(&["table", "view", "materialized view"]);
            Target::Table(self.name()?)
        })
    }

    /// Or else at a resource that is called group.
    fn at_resource_group(&self) -> bool {
        let is_named = self.is_name(2) || self.peek(2).kind == Kind::String;
        is_named && !self.at_any(&["resource group to", "resource group from", "resource group set owner"])
    }

    fn principal(&mut self) -> Result<Principal> {
        if self.words("user") {
            self.exact_name().map(Principal::User)
        } else if self.words("group") {
            self.exact_name().map(Principal::Group)
        } else if self.words("role") || self.at("public") {
            self.role().map(Principal::Role)
        } else {
            self.expected("USER, GROUP or ROLE")
        }
    }

    fn role(&mut self) -> Result<String> {
        let name = self.exact_name()?.to_lowercase();
        check_name(&name, MAX_ROLE_LENGTH).map(|()| name)
    }

    /// In the letter case in which it is written, bare or in any quotes.
    fn exact_name(&mut self) -> Result<String> {
        self.optional_string().map_or_else(|| Ok(self.ident()?.written), Ok)
    }

    fn password(&mut self) -> Result<Password> {
        if !self.any_words(&["identified by", "with password", "password"]) {
            return self.expected("IDENTIFIED BY");
        }
        self.string().map(Password)
    }

    fn show_access(&mut self) -> Result<Option<Show>> {
        Ok(Some(if self.any_words(&["show grant", "show grants"]) {
            let names_one = self.words("for") || self.at_any(&["user", "group", "role", "public"]);
            let principal = names_one.then(|| self.principal()).transpose()?;
            let target = if self.words("on all") { None } else { self.after("on", Self::target)? };
            Show::Grants { principal, target }
        } else if self.words("show roles") {
            Show::Roles
        } else if self.words("show current roles") {
            Show::CurrentRoles
        } else if self.words("show role grant") {
            Show::RoleGrant(self.principal()?)
        } else if self.words("show principals") {
            Show::Principals(self.role()?)
        } else if self.words("show users") {
            Show::Users
        } else {
            return Ok(None);
        }))
    }
}
