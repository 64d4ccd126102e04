// Column constraints that the migrations share. Released migrations use them, so none may change.
import type { ColumnDefinitionBuilder as Column } from 'kysely';

export const key = (column: Column) => column.primaryKey().notNull();
export const required = (column: Column) => column.notNull();
export const cascadesFrom = (table: string) => (column: Column) =>
  column.references(`${table}.id`).onDelete('cascade');
export const ownedBy = (table: string) => (column: Column) => cascadesFrom(table)(column).notNull();
