import { expect, test } from 'vitest';
import { dollars, parseDollars } from '../../../cli/manage/money.js';
import { csvRecord } from '../../../common/usage-csv.js';

test('an amount is read as typed, and divided in decimal', () => {
  const read = (typed, per) => parseDollars('It', typed, per);
  expect(['10', '$10', '10.50', '.5'].map((typed) => read(typed))).toEqual([10, 10, 10.5, 0.5]);
  expect([read('0.4', 1_000_000n), read('0.0042', 60n)]).toEqual([4e-7, 0.00007]);
  for (const typed of ['1,000', '1,5']) expect(() => read(typed)).toThrow(/comma/);
  for (const typed of ['', '$', '-5', '1e3', '€5', '1.2.3']) expect(() => read(typed)).toThrow(/US dollars/);
});

test('a fraction of a cent is shown whole, with no exponent', () => {
  expect([4e-9, 1234.1, -0.07].map(dollars)).toEqual(['$0.000000004', '$1,234.10', '-$0.07']);
});

test('in CSV, text cannot start a formula or leave its cell, and numbers stay numbers', () => {
  for (const text of ['=1', '+1', '-1', '@A1', '\t1', '\r1', ' =1']) {
    expect(csvRecord([text])).toBe(`"'${text}"\r\n`);
  }
  expect(csvRecord(['a",\n=b', -4e-7, 12_345, true])).toBe('"a"",\n=b",-0.0000004,12345,true\r\n');
});
